"""Messages between factors and variables: belief propagation, mean field, decoding and label propagation."""
