"""Redundant agents: they rerun a Git repository's `main.py`, and agree on who runs each atom."""
