"""The `oom-milp` command."""
