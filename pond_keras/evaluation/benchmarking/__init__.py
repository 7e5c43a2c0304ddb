"""Compares methods over scenarios."""
