"""One training loop for every method, with its input, checkpoints and evaluation."""
