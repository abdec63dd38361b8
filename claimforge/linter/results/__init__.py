"""One table of results, read from prose, from tables and from bundles alike. Every check compares its rows."""
