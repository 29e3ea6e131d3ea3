"""How files are read."""

from monitor.config.types import Section


class ReplaySettings(Section, frozen=True, kw_only=True):
    pass
