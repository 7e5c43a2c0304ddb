"""Writes docs/api.md from the docstrings of the public names."""

import dataclasses
import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [
    "pond_keras",
    "pond_keras.models",
    "pond_keras.adaptation",
    "pond_keras.estimator",
    "pond_keras.runtime",
    "pond_keras.datasets",
    "pond_keras.timeline",
    "pond_keras.workflow",
    "pond_keras.evaluation",
    "pond_keras.evaluation.benchmarking.analyses",
    "pond_keras.evaluation.benchmarking.plots",
    "pond_keras.evaluation.tuning",
    "pond_keras.backbones",
    "pond_keras.layers",
    "pond_keras.losses",
    "pond_keras.metrics",
]
SECTION = re.compile(r"^(\w+):\n((?:(?: {4}.*)?\n)+)", re.MULTILINE)
SELECTED_NAMES = {"pond_keras.adaptation": ["AdaptationConfig"]}
LISTS = ("Args", "Attributes", "Raises")


def page():
    """The whole reference, as Markdown."""
    titles = {name: name.replace(".benchmarking", "") for name in MODULES}
    links = [f"[`{title}`](#{title.replace('.', '')})" for title in titles.values()]
    parts = ["# API reference", "`python tools/api.py` writes this page from the docstrings."]
    parts.append("\n".join(f"- {link}" for link in links))
    homes = {}
    for name, title in titles.items():
        module = importlib.import_module(name)
        parts += [f"## `{title}`", markdown(module.__doc__)]
        for key, value in public(module):
            parts += entry("###", key, value)
            parts += members(key, value, homes) if inspect.isclass(value) else []
    return "\n\n".join(parts) + "\n"


def public(module):
    """A module's classes and functions, with each class after its bases."""
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    exported = SELECTED_NAMES.get(module.__name__) or getattr(module, "__all__", own)
    names = [name for name in exported if not name.startswith("_")]
    found = {name: getattr(module, name) for name in names}
    kept = [(k, v) for k, v in found.items() if is_ours(v) and callable(v)]
    return sorted(kept, key=lambda item: (len(bases(item[1])) or 99, item[0]))


def members(name, cls, homes):
    """A class's methods. `homes` has the class under which each base's were shown already."""
    elsewhere = dict.fromkeys(homes[base] for base in bases(cls) if base in homes)
    links = ", ".join(f"[`{home}`](#{home.lower()})" for home in elsewhere)
    parts, found = [f"It also has the methods shown under {links}."] if links else [], {}
    for base in reversed(bases(cls)):
        own = {k: v for k, v in vars(base).items() if is_documented(k, v)}
        if own and base not in homes:
            homes[base] = name
            found |= own
    for key, value in sorted(found.items()):
        parts += entry("####", f"{name}.{key}", getattr(value, "__func__", value))
    return parts


def bases(value):
    return [base for base in getattr(value, "__mro__", []) if is_ours(base)]


def is_ours(value):
    return getattr(value, "__module__", "").startswith("pond_keras")


def is_documented(name, value):
    function = getattr(value, "fget", None) or getattr(value, "func", value)
    ours = inspect.isroutine(function) and is_ours(function)
    return ours and not name.startswith("_") and bool(value.__doc__)


def entry(level, name, value):
    """The heading, the call and the docstring of one name."""
    call = [f"```text\n{signature(name, value)}\n```"] if callable(value) else []
    # A dataclass also has the fields that its bases document.
    owners = bases(value) if dataclasses.is_dataclass(value) else [value]
    return [f"{level} `{name}`", *call, *(markdown(each.__doc__ or "") for each in owners)]


def signature(name, value):
    """With no annotations, whose text differs between versions of NumPy."""
    made = inspect.isclass(value) and (vars(value).get("__new__") or value.__init__)
    found = inspect.signature(made or value)
    given = [each for each in found.parameters.values() if each.name not in ("self", "cls")]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in given])
    text = re.sub(r"<function \S+ at \w+>", "...", f"{name}{bare}")
    return textwrap.fill(text, 100, subsequent_indent="    ")


def markdown(docstring):
    """A Google-style docstring, with its sections as lists and its examples as code."""

    def section(match):
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if body.startswith(">>>"):
            body = f"```pycon\n{body}\n```"
        elif title in LISTS:
            body = re.sub(r"^(\S[^:\n]*): ", r"- `\1`: ", body, flags=re.MULTILINE)
        return f"**{title}**\n\n{body}\n\n"

    return SECTION.sub(section, inspect.cleandoc(docstring) + "\n").strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
