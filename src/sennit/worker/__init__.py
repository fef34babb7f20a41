"""Starts tasks, watches them, and reports how they ended."""
