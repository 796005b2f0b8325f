"""Questions and their answers: labels in, labels out."""
