"""One module for each subcommand. None imports NumPy or a solver at top level, so that `--help` is instant."""
