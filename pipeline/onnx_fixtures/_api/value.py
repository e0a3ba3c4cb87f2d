"""What a value is."""

from typing import Any, TypeAlias

Value: TypeAlias = Any
"""An array (a tensor), a list (a sequence), a dict (a map) or None (an empty optional)."""
