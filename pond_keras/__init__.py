"""Multi-source time-series domain adaptation for Keras 3.

Importing the package doesn't import Keras, which takes seconds and which the runtime and the
readers do without. Each name below is imported when it is first used.
"""

from typing import TYPE_CHECKING

from pond_keras.utils.lazy import lazy_names
from pond_keras.utils.registration import register_with_keras

if TYPE_CHECKING:
    from pond_keras.data.windows import Windows as Windows
    from pond_keras.models.loading import load_model as load_model

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        ".backbones": [],
        ".data.windows": ["Windows"],
        ".datasets": [],
        ".layers": [],
        ".losses": [],
        ".metrics": [],
        ".models": [],
        ".models.loading": ["load_model"],
    },
)

register_with_keras()
