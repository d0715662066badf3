"""Bilinear programs: how to write one in Pyomo, and the exact form that the search and the checker both read."""
