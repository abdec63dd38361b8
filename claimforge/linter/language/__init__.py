"""From plain text to sentences, and from those to what is claimed, by whom, and with what scope."""
