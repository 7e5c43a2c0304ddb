"""Checks of settings, optional dependencies, and safe writing of files."""
