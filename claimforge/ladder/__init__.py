"""The experiments of an audit. Each rung returns measurements; `claimforge.diagnosis` says what they mean."""
