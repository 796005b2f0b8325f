"""Engines: integers and arrays in, arrays out."""
