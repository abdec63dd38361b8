"""Small models and evaluations with known faults, for the demo and the self-test."""
