"""Compiled statistics. No I/O, no clock and no global random generator."""
