"""Windows, splits, the schema and fingerprints. Needs no Keras."""
