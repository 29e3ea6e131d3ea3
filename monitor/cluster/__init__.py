"""Failover and shards: Kafka hands out the work, fences former owners and keeps the state."""
