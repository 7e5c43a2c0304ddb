"""Decodes window predictions into bouts, offline or from a stream. Does not import Keras."""

from pond_keras.timeline.days import daily_minutes
from pond_keras.timeline.streaming import Decision, Stream
from pond_keras.timeline.timelines import Timelines

__all__ = ["Decision", "Stream", "Timelines", "daily_minutes"]
