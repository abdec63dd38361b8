"""Proposes points to the judge. Knows nothing of verdicts."""
