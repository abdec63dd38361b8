"""Exact answers for tree ensembles and linear models: a counterexample, or a proof that there is none."""
