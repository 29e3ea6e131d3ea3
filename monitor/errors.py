"""The exceptions that reach users."""


class MonitorError(Exception):
    """Names a cause and, where there is one, the remedy. The command line prints it without a traceback."""


class UnavailableError(MonitorError):
    """A shard cannot take this now. Trying again later is safe."""
