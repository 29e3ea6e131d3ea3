"""Pending predictions, early labels and their deadlines."""
