"""Matches the results in a draft to evidence bundles."""
