import os

# The tests' models are too small for threads to help, and the thread count moves logits in their last digits.
os.environ["OMP_NUM_THREADS"] = "1"
