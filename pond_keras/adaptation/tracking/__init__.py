"""Finds where a sensor's mounting changes in a sequence of windows."""
