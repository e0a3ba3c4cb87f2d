"""What run, check and refresh each do to one case, in a worker."""
