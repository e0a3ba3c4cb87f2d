"""What plugins and programs see: declarations, hooks, results, errors and the contexts."""
