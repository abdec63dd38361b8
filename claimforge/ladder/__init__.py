"""The checks of an audit, one rung a file, and the diagnosis that ties their symptoms together."""
