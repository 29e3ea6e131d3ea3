"""Evidence that a stream has changed, as signals at points that the steps alone fix."""
