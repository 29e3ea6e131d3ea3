"""A streaming, drift-aware conformal monitor."""
