"""Uses of message passing that take no model: decoding, and spreading labels over a graph."""
