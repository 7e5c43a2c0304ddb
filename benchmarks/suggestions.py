"""How many of the suggested stretches of HAPT lie within a labelled activity?

    python benchmarks/suggestions.py hapt.keras hapt [PERSON ...]

docs/results-recordings.md gives the folder's layout and the command that trains the model. Each
recording of each person gets ten suggestions, from `workflow.suggestions` and from `model.suggest`
alone. The people are by default the nine that the model was not trained on.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import pond_keras
from pond_keras import workflow

PEOPLE = (2, 4, 9, 10, 12, 13, 18, 20, 24)
COUNT = 10


def recording(model, path: Path, labels: Path) -> dict[str, float]:
    """The share of windows that have a label, among all and among the suggested."""
    windows = workflow.read_for(model, path, intervals=labels)
    hidden, apart = windows.with_labels(None), windows[::2]
    starts = workflow.suggestions(model, hidden, COUNT)["start_s"]
    chosen = {
        "model.suggest": apart[model.suggest(apart.with_labels(None), COUNT)],
        "suggestions": windows[np.isin(windows.origin.start, starts)],
    }
    shares = {name: each.labelled.mean() for name, each in chosen.items()}
    classes = {f"classes of {name}": len(each.class_names) for name, each in chosen.items()}
    return {"all windows": windows.labelled.mean(), **shares, **classes}


if __name__ == "__main__":
    model, hapt, people = pond_keras.load_model(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    results = pd.DataFrame(
        {
            f"{person}/{path.stem}": recording(model, path, hapt / "labels.csv")
            for person in people or PEOPLE
            for path in sorted((hapt / "recordings" / str(person)).glob("*.csv"))
        }
    ).T
    results.loc["mean"] = results.mean()
    print(results.round(3).to_string())
