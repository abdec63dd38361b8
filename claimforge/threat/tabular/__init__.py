"""What makes a row of a table a valid record. NumPy only, so that a bundle can be checked without torch."""
