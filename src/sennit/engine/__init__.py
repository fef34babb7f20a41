"""The loop that joins flows, the core, the store and the sites."""
