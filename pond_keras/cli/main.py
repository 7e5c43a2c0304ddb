"""The list of commands."""

import os

import typer

from pond_keras.cli import benchmark, inspecting, labelling, reviewing, timeline, training, using
from pond_keras.cli.messages import OneLineErrors

app = typer.Typer(
    name="pond-keras",
    cls=OneLineErrors,
    help="From sensor logs to a classifier that is adapted to a new person or machine.",
    epilog="KERAS_BACKEND chooses the backend. POND_KERAS_DEBUG=1 shows tracebacks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    inspecting.inspect,
    training.train,
    labelling.suggest,
    training.adapt,
    using.predict,
    timeline.timeline,
    reviewing.evaluate,
    training.tune,
    using.export,
    benchmark.benchmark,
):
    app.command()(command)


def main() -> None:
    """Runs the command, without TensorFlow's start-up log."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    app()
