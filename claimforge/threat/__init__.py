"""What the attacker may do, and what counts as success: a norm, a bound, a domain and a goal."""
