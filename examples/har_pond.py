"""Trains POND on some people, and adapts it to a new one, who then turns the sensor round.

python examples/har_pond.py
KERAS_BACKEND=torch python examples/har_pond.py --dataset har --sources 1-15 --target 16
"""

import argparse

import numpy as np

from pond_keras import Windows, datasets, models


def domains(text):
    """Reads "1-3,7" as [1, 2, 3, 7]."""
    spans = [[int(end) for end in span.split("-")] for span in text.split(",")]
    return [name for span in spans for name in range(span[0], span[-1] + 1)]


def turned(windows, layout):
    """As each sensor would read after a third of a turn, and each band two electrodes on."""
    x = windows.x.copy()
    for group in [*layout.triples, *layout.rings]:
        x[..., group] = np.roll(x[..., group], 2, axis=2)
    return Windows(x, windows.y, channels=windows.channels, rate=windows.rate)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--dataset", default="watch", choices=datasets.NAMES)
parser.add_argument("--data-dir", help="a folder with the data set's files; else it is downloaded")
parser.add_argument("--sources", type=domains, default="1-5")
parser.add_argument("--target", type=int, default=6)
parser.add_argument("--labels", type=int, default=10)
parser.add_argument("--epochs", type=int)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--output", default="pond.keras")
args = parser.parse_args()
if args.target in args.sources:
    parser.error(f"the target, {args.target}, is among the sources")

data = datasets.load(args.dataset, data_dir=args.data_dir)
target, test = data.train.select(args.target), data.test.select(args.target)
model = models.POND(seed=args.seed)
model.fit(data.train.select(args.sources), epochs=args.epochs, verbose=2)


def show(name, labels, windows):
    scores = model.evaluate(windows, verbose=0, return_dict=True)
    print(f"{name:26}{labels:7}{scores['accuracy']:10.3f}{scores['macro_f1']:10.3f}")


print(f"\n{args.dataset}, target {args.target}, seed {args.seed}")
print(f"{'':26}{'labels':>7}{'accuracy':>10}{'macro-F1':>10}")
show("POND, unadapted", 0, test)
model.adapt(target.keep_labels(args.labels, seed=args.seed))
show("POND", args.labels, test)
model.save(args.output)
nearest, layout = model.nearest_source, model.schema.traits.layout

model.reset_adaptation()
show("sensor turned, unadapted", 0, turned(test, layout))
model.adapt(turned(target, layout).keep_labels(0))
show("sensor turned, adapted", 0, turned(test, layout))
print("", *model.findings, sep="\n")
print(f"The nearest source is {nearest}. The model is in {args.output}.")
