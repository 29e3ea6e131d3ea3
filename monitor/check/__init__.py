"""Tries the settings on a sample of the real topics. It stores and commits nothing."""
