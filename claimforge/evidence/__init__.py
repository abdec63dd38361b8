"""What an audit leaves behind: the schema, the arithmetic on its rows, and bundles on disk. No torch."""
