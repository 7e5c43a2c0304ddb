"""HTML pages that need no other file, and no network."""

from typing import Any

from pond_keras.utils.extras import require

UNKNOWN = "#9aa3af"
"""The colour of what is of no known class."""

# Paul Tol's "muted" scheme, which colour-blind readers can tell apart.
_COLOURS = ("#332288", "#88ccee", "#117733", "#ddcc77", "#cc6677", "#44aa99", "#882255", "#999933")


def colour(position: int) -> str:
    """The colour of a class or a channel."""
    if position < len(_COLOURS):
        return _COLOURS[position]
    return f"hsl({position * 137.5 % 360} 65% 50%)"


def render(package: str, name: str, /, **values: Any) -> str:
    """Fills a Jinja template of a package. It may extend `page.html`, and call `colour`."""
    jinja2 = require("jinja2", "recordings")
    loaders = [jinja2.PackageLoader(each, ".") for each in (package, __package__)]
    # Escaping everything keeps the names from users' files text.
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {"colour": colour, "UNKNOWN": UNKNOWN}
    return environment.get_template(name).render(values)
