"""What the engine and the worker both need from the operating system."""
