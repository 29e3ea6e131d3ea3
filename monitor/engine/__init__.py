"""One batch in, state advanced, a snapshot out."""

from monitor.engine.engine import Engine, Result

__all__ = ["Engine", "Result"]
