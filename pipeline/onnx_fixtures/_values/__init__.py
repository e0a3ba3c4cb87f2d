"""Values: their files, their types, and how two of them compare."""
