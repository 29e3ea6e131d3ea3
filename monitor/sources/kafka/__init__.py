"""Kafka as a source of events, and the topics that the monitor writes."""
