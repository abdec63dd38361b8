"""Reads a table as people and spreadsheets save it: CSV, Excel or Parquet."""

from claimforge.tables.reading import read_grid, read_table, respell

__all__ = ["read_grid", "read_table", "respell"]
