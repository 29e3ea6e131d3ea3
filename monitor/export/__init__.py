"""Metrics, thresholds, the page and the report. They read snapshots only."""
