import re
from dataclasses import fields

import pytest

from pond_keras.adaptation import AdaptationConfig

pytestmark = pytest.mark.one_backend


@pytest.mark.parametrize(
    "name, value",
    [
        ("label_noise", 1.5),
        ("label_noise", "0.1"),
        ("em_iterations", 2.5),
        ("em_iterations", 0),
        ("novelty_margin", float("nan")),
        ("candidate_weights", (1.0, 1.0)),
        ("candidate_weights", (1.0, -1.0, 0.0, 0.0, 0.0)),
        ("holdout_stride", 1),
        ("exemplar_bytes", 100),
        ("exemplar_range", (1.0, 1.0)),
        ("coverage_range", (2.0, 3.0)),
    ],
)
def test_config_rejects_invalid_value_and_names_field(name, value):
    with pytest.raises(ValueError, match=f"Expected {name} "):
        AdaptationConfig(**{name: value})


def test_config_documents_every_field():
    text = "\n".join(cls.__doc__ for cls in AdaptationConfig.__mro__[:-1])
    documented = set(re.findall(r"^\s*(\w+): ", text, re.MULTILINE))
    assert documented == {field.name for field in fields(AdaptationConfig)}
