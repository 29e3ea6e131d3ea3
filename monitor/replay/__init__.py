"""Run files through the engine, and tell what production would have shown."""
