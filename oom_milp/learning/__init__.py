"""The learning loop, and the data that it collects."""
