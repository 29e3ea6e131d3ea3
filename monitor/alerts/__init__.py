"""From evidence to episodes."""
