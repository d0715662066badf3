"""A small dual simplex that proposes multipliers. No bound rests on it. `dual.py` states its linear program."""
