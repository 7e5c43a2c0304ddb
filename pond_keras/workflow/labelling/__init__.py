"""Asking a person for labels: which stretches, and where to give them. Needs no Keras."""
