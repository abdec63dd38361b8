"""Opens models, attacks and data that are named rather than passed: one file for each format."""

from claimforge.loaders.data import load_data
from claimforge.loaders.endpoint import Endpoint
from claimforge.loaders.models import load_model

__all__ = ["Endpoint", "load_data", "load_model"]
