"""Following a dynamic network through time."""
