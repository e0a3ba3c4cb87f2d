"""A run over many cases, as the parent process sees it."""
