"""Thin commands over the Python API, one a file."""
