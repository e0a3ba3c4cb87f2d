"""Models: their graphs and their weights."""
