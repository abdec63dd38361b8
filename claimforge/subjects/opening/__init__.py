"""Opens models, attacks and data that are named rather than passed: one file for each format."""

from claimforge.subjects.opening.data import load_data
from claimforge.subjects.opening.endpoint import Endpoint
from claimforge.subjects.opening.models import load_model

__all__ = ["Endpoint", "load_data", "load_model"]
