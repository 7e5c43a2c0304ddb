"""Configs, file formats and their migrations.

Importing this package doesn't import Keras. Only `configs` and the migrations of weights do.
"""
