"""What a worker does with one case."""
