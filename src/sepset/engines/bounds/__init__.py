"""Exact elimination on a model whose variables are split into copies: bounds on log Z, and approximations."""
