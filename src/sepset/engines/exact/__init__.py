"""Exact inference: simplify, plan, lower, run."""
