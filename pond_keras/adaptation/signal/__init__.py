"""The signal stage: channel faults, gains and orientation."""
