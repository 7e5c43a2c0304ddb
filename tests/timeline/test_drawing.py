import re
from xml.etree import ElementTree

import numpy as np
import pytest

from pond_keras.timeline.drawing import render_strip

pytestmark = pytest.mark.one_backend


def measure_areas(svg):
    """Returns the fraction of the view box that each class fills."""
    root = ElementTree.fromstring(svg)
    total_area = np.prod([int(size) for size in root.get("viewBox").split()[2:]])
    boxes = {path[0].text: re.findall(r"h(\d+)v(\d+)", path.get("d")) for path in root}
    return {
        name: np.array(sizes, int).prod(axis=1).sum() / total_area for name, sizes in boxes.items()
    }


def test_render_strip_gives_each_class_its_time_fraction_and_leaves_gap_empty():
    svg = render_strip(
        [-5, 20, 90], [20, 50, 120], ["<b>&", None, 7], [7, "<b>&", "idle"], (0, 100)
    )
    assert measure_areas(svg) == pytest.approx({"<b>&": 0.2, "unknown": 0.3, "7": 0.1})


def test_render_strip_shows_subcolumn_bouts_with_bounded_markup():
    start = 1.7e9 + np.arange(100_000)
    classes = np.where(np.arange(100_000) % 10, "sit", "walk")
    svg = render_strip(start, start + 1, classes, ["sit", "walk"], (start[0], start[-1] + 1))
    assert measure_areas(svg) == pytest.approx({"sit": 0.9, "walk": 0.1})
    assert len(svg) < 500
