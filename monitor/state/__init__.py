"""What survives a restart: the store and its formats."""
