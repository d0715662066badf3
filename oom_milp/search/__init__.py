"""Branch and bound for bilinear programs. Every bound is recomputed from multipliers, with rounding accounted for."""
