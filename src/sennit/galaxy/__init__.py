"""Galaxy's tools in Sennit, and a rule for Galaxy's own jobs."""

from sennit.formats.galaxy import tool

__all__ = ["tool"]
