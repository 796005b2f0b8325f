"""`sepset serve`: a local server, whose page explores and edits a model through a JSON interface."""
