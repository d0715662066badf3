"""The likelihood set: its constraint, its threshold, and its fields in a file."""
