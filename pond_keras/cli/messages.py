"""What the commands say. Only results go to standard output, so that it can be piped."""

import logging
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import typer
from typer.core import TyperGroup

_EXPECTED = (ValueError, OSError, ImportError, FloatingPointError)
_ARGUMENT = re.compile(
    r"(?<= )(window|stride|time|domain|label|recording|channels|rate|intervals|purity|max_gap"
    r"|time_unit|dayfirst|decimal|encoding|overwrite|target|sensor|columns|rename|skip_rows|only"
    r"|interval_columns|interval_unit|interval_offset)"
    r"=(True|False|'[^']*'|\d+(?=[ .,]|$)|\{'[\w*]+': '[^']*'\}|(?=[ .,]|$))"
)


class OneLineErrors(TyperGroup):
    """Shows errors, and the package's warnings, as single lines that name flags."""

    def invoke(self, ctx: Any) -> Any:
        log, handler = logging.getLogger("pond_keras"), _Warnings()
        log.addHandler(handler)
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            say(f"Error: {error.format_message()} See --help.")
            raise typer.Exit(error.exit_code) from None
        except (typer.Exit, typer.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("POND_KERAS_DEBUG"):
                raise
            ours = type(error).__module__.startswith("pond_keras.")
            expected = ours or isinstance(error, _EXPECTED)
            say(f"Error: {error}" if expected else f"Error: {type(error).__name__}: {error}")
            raise typer.Exit(1) from None
        finally:
            log.removeHandler(handler)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}")


def say(message: str) -> None:
    """Writes one line to standard error."""
    typer.echo(as_flags(printable(message)), err=True)


def as_flags(message: str) -> str:
    """Respells Python's arguments: `time_unit='ms'` becomes `--time-unit 'ms'`."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if value == "False":
            return "--no-dayfirst" if name == "dayfirst" else f"--{name} none"
        value = re.sub(r"^\{'([\w*]+)': '(.*)'\}$", r"\1=\2", value)
        return f"--{name}" if value in ("", "True") else f"--{name} {value}"

    return _ARGUMENT.sub(flag, message)


def printable(text: object) -> str:
    """One line, without the control characters by which a name could steer a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(str(text).split()))


def show_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Prints a table whose cells are text, never markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def watched() -> bool:
    """Whether someone would see a progress bar."""
    return sys.stderr.isatty()
