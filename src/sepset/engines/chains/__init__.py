"""Chains of score arrays, many at once. Nothing here knows where the scores came from."""
