"""From observations to the verdict and the six-part claim, and the words for both."""
