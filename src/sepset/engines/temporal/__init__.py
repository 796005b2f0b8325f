"""Dynamic networks: one step is planned once, and a message is passed from each step to the next."""
