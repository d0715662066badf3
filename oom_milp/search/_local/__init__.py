"""The local solve, which looks for good feasible points. No bound rests on it."""
