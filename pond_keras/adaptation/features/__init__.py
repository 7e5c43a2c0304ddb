"""The feature stage: PLDA, prototypes, label propagation and novelty."""
