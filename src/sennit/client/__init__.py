"""`Run`: the one interface through which runs are read and controlled."""
