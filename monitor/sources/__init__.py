"""Kafka, HTTP and files: records in time order."""
