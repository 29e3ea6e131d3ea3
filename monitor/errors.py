"""The one exception that is the user's to fix."""


class MonitorError(Exception):
    """Names a cause and, where there is one, the remedy. The command line prints it without a traceback."""
