"""From CSV logs to a timeline, a page to label on, an adapted classifier and a report.

    python examples/own_recordings.py [FOLDER]

The logs are the smartwatch recordings that ship with the package, written out as a logger would.
Everything goes into FOLDER, which must not exist yet.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pond_keras import datasets, evaluation, models, workflow


def write_logs(folder: Path) -> None:
    """A file for each person: a time, six channels, and the exercise."""
    folder.mkdir(parents=True)
    windows = datasets.load("watch").train
    for person in windows.domain_names:
        own = windows.select(person)  # They overlap by half, so their first halves join up.
        log = pd.DataFrame(own.x[:, :64].reshape(-1, 6), columns=own.channels)
        log = log.assign(time=np.arange(len(log)) / 50, exercise=np.repeat(own.y, 64))
        log.to_csv(folder / f"{person}.csv", index=False, float_format="%.4f")


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    write_logs(folder / "logs")
    everyone = datasets.read_recordings(folder / "logs/{domain}.csv", window=2.56, stride=1.28)
    *known, newcomer = everyone.domain_names

    model = models.POND(seed=0)
    model.fit(everyone.select(known), verbose=2)

    # With no labels: what did the newcomer do, and when?
    target = workflow.read_for(model, folder / f"logs/{{domain:{newcomer}}}.csv")
    unlabelled = target.keep_labels(0)
    model.adapt(unlabelled)
    model.timeline(unlabelled).to_csv(folder / "bouts.csv", index=False)

    # In life, a person answers on the page, and `read_for` takes the saved file as `intervals=`.
    # Here the log has the answers.
    workflow.write_labelling_page(model, unlabelled, 10, folder / "todo.html")
    asked = workflow.suggestions(model, unlabelled, 10)
    model.adapt(target.keep_labels(np.isin(target.origin.start, asked["start_s"])))
    model.save(folder / "adapted.keras")

    result = evaluation.assess(model, target)  # Leaves out whatever overlaps those ten.
    evaluation.write_report(result, folder / "report.html")
    print(result.verdict)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "own_recordings"))
