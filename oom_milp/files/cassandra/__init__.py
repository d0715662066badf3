"""Cassandra's `.pomdp` format.

What a reader or writer changes on the way (a renormalised row, an added step) is logged as a warning.
"""

from oom_milp.files.cassandra.encoding import encode
from oom_milp.files.cassandra.learning import instance_of
from oom_milp.files.cassandra.model import CassandraModel
from oom_milp.files.cassandra.reader import SUFFIX, is_cassandra, parse, read
from oom_milp.files.cassandra.writer import text

__all__ = ["SUFFIX", "CassandraModel", "encode", "instance_of", "is_cassandra", "parse", "read", "text"]
