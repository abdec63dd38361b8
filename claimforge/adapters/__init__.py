"""What is put under test: the data, the served model and the audited attack, each behind one small interface."""
