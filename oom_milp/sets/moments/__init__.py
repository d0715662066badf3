"""OOM-UCB's confidence set: its constraints, its probes, its radii, and its fields in a file."""
