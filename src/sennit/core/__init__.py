"""Decisions, as plain data and functions: no clock, disk or socket."""
