"""Running jobs in fresh processes, with the results and the first error that running them in turn would give."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from multiprocessing import current_process
from typing import TypeVar

JOBS_PER_CORE = 2  # that may be unfinished, and so in memory
IDLE_SECONDS = 60  # after which a process ends, as it must if its parent was killed
Result = TypeVar("Result")


def count_cores() -> int:
    from joblib import cpu_count  # slow to import, and small proofs never need it

    return 1 if current_process().daemon else int(cpu_count())  # a daemon may start no process


def results_of(jobs: Iterable[Callable[[], Result]], cores: int) -> list[Result]:
    """`jobs` is read in this thread, and not in one of the pool's, where an error could be lost."""
    from joblib.externals.loky import ProcessPoolExecutor

    futures, unfinished = list[Future[Result]](), set[Future[Result]]()
    with ProcessPoolExecutor(cores, timeout=IDLE_SECONDS) as pool:
        try:
            for job in jobs:
                futures.append(pool.submit(job))
                unfinished.add(futures[-1])
                if len(unfinished) == JOBS_PER_CORE * cores:
                    finished, unfinished = wait(unfinished, return_when=FIRST_COMPLETED)
                    if any(future.exception() for future in finished):
                        break
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            pool.shutdown(kill_workers=True)
            raise
        except Exception:
            for future in futures:  # an error of an earlier job comes first
                future.result()
            raise
