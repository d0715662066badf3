"""A bilinear program relaxed to one MILP: piecewise McCormick envelopes, and fixed cuts round the convex sets."""
