"""A file for each family of findings. Each finding is one function with the `diagnosis` decorator."""
