"""`study`: a whole results table, measured by the steps of an audit with what its cells share measured once."""

from claimforge.studies.studying import study

__all__ = ["study"]
