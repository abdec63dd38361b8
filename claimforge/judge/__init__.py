"""The only code that turns a proposal into a counterexample, and the ledger of the best one per row."""
