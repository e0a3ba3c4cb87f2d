"""Models, values and tolerances as bytes, and how two values compare."""
