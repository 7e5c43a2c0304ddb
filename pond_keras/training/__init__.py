"""Staged training: inputs, batches, stages, the training loop, and backend-specific code."""
