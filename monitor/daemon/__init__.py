"""The running service: engines, their stores and the threads that feed them."""
