"""Taking one case through its stages."""
