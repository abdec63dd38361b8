"""An audit described in audit.toml or in flags. Nothing here loads torch."""
