"""Trains POND on a bearing's vibration at some shaft speeds, and adapts it to a new speed.

python examples/bearing_pond.py                 # Simulated faults of a 6205 ball bearing.
python examples/bearing_pond.py --data rig.npz --sources 600 900 --target 1200

The `.npz` file has `x` (windows, time, channels), `y`, `domain` and `test`: see docs/datasets.md.
"""

import argparse

import numpy as np
from scipy import signal

from pond_keras import Windows, datasets, models

RATE, LENGTH, WINDOWS_PER_CLASS = 12_000, 2048, 50
SPEEDS_RPM = [1200, 1400, 1600, 1900]
RESONANCE_HZ, DECAY_SECONDS = 3000, 0.001
# Impacts per shaft revolution, and the defect's passes through the load zone per revolution.
FAULT_ORDERS = {"outer race": (3.585, 0.0), "inner race": (5.415, 1.0), "ball": (4.713, 0.398)}


def simulate_recording(label, shaft_hz, rng):
    """Returns shaft harmonics and noise, plus a fault's impacts, which ring a resonance."""
    time = np.arange(WINDOWS_PER_CLASS * LENGTH) / RATE
    harmonics = sum(np.sin(2 * np.pi * (k * shaft_hz * time + rng.random())) / k for k in (1, 2, 3))
    excitation = rng.normal(0, 0.03, len(time))
    if label in FAULT_ORDERS:
        impact_order, modulation_order = FAULT_ORDERS[label]
        period = 1 / (impact_order * shaft_hz)
        # The rolling elements slip, so each interval varies by about 1%.
        impacts = np.cumsum(rng.normal(period, 0.01 * period, int(time[-1] / period)))
        impacts = impacts[impacts < time[-1]]
        load = 0.6 + 0.4 * np.cos(2 * np.pi * modulation_order * shaft_hz * impacts)
        excitation[(impacts * RATE).astype(int)] += load * rng.lognormal(0, 0.2, len(impacts))
    ringing = np.exp(-time / DECAY_SECONDS) * np.sin(2 * np.pi * RESONANCE_HZ * time)
    vibration = signal.fftconvolve(excitation, ringing)[: len(time)] + 0.1 * harmonics
    return rng.normal(vibration * (shaft_hz / 25) ** 2, 0.1)  # Forces grow with speed squared.


def simulate_bearings(rng):
    """Returns windows of each bearing state. A domain is a shaft speed, in rpm."""
    cases = [(label, speed) for speed in SPEEDS_RPM for label in ["healthy", *FAULT_ORDERS]]
    x = np.concatenate([simulate_recording(label, speed / 60, rng) for label, speed in cases])
    y, speeds = (np.repeat(each, WINDOWS_PER_CLASS) for each in zip(*cases, strict=True))
    return Windows(x.reshape(-1, LENGTH, 1), y, speeds, channels=["vibration"], rate=RATE)


def print_scores(title, label_count, model, windows):
    scores = model.evaluate(windows, verbose=0, return_dict=True)
    print(f"{title:16}{label_count:7}{scores['accuracy']:10.3f}{scores['macro_f1']:10.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="an .npz file; by default, the data is simulated")
    parser.add_argument("--sources", nargs="+", help="by default, all domains but the target")
    parser.add_argument("--target", help="by default, the last domain")
    parser.add_argument("--labels", type=int, default=10)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="bearing_pond.keras")
    args = parser.parse_args()
    if args.data:
        data = datasets.load(args.data)
        train, test = data.train, data.test
    else:
        train, test = simulate_bearings(np.random.default_rng(args.seed)).split(0.7)
    name = args.target or train.domain_names[-1]
    target, test = train.select(name), test.select(name)
    sources = args.sources or [each for each in train.domain_names if str(each) != str(name)]
    if str(name) in sources:
        parser.error(f"--target {name} is among --sources {sources}")

    model = models.POND(seed=args.seed)
    model.fit(train.select(sources), epochs=args.epochs, verbose=2)
    print(f"\ntarget {name}, seed {args.seed}")
    print(f"{'':16}{'labels':>7}{'accuracy':>10}{'macro-F1':>10}")
    print_scores("POND, unadapted", 0, model, test)
    for label_count in (0, args.labels):
        model.adapt(target.keep_labels(label_count, seed=args.seed))
        print_scores("POND", label_count, model, test)
    model.save(args.output)
    print("", *model.findings, f"The model is in {args.output}.", sep="\n")


if __name__ == "__main__":
    main()
