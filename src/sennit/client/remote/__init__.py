"""Runs on a host that is reached over SSH: the client's end, and the host's."""
