"""The decision stage: temperatures, and the weights of the feature stage's candidates."""
