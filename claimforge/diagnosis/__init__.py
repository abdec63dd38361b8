"""From measurements to findings. Everything here is a pure function, and none of it loads torch."""
