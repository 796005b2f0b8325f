"""Frames and their columns, turned into integer states and back."""
