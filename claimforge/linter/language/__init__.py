"""The field's notation: how numbers, attacks, bounds and the rest of a scope are written."""
