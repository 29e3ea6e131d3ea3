"""Plain, read-only pictures of the state, for whatever reports on it."""
