"""Trains POND on the EEG of some people, and adapts it to a new one.

python examples/eeg_pond.py                     # Simulated responses to flickering lights.
python examples/eeg_pond.py --paradigm evoked   # Simulated responses, time-locked to a stimulus.
python examples/eeg_pond.py --data eeg.npz --target s5

The `.npz` file has `x` (windows, time, channels), `y`, `domain` and `test`: see docs/datasets.md.
"""

import argparse

import numpy as np

from pond_keras import Windows, datasets, models

RATE, LENGTH, PERSON_COUNT, WINDOWS_PER_PERSON = 128, 256, 6, 160
CHANNELS = ["Oz", "O1", "O2", "POz", "PO3", "PO4", "PO7", "PO8"]
FLICKER_FREQUENCIES = {"rest": 0, "13 Hz": 13, "17 Hz": 17, "21 Hz": 21}
# The latency in seconds, the width in seconds and the amplitude of each peak of a response.
EVOKED_PEAKS = {
    "standard": [(0.10, 0.02, 1.5), (0.17, 0.03, -1.5)],
    "face": [(0.10, 0.02, 1.5), (0.17, 0.03, -4.5)],
    "target": [(0.10, 0.02, 1.5), (0.17, 0.03, -1.5), (0.35, 0.07, 3.0)],
}


def simulate_response(paradigm, label, time, rng):
    """Returns the activity of the cortical source that responds to the stimulus."""
    if paradigm == "evoked":
        peaks = EVOKED_PEAKS[label]
        return sum(a * np.exp(-0.5 * ((time - mean) / width) ** 2) for mean, width, a in peaks)
    frequency = FLICKER_FREQUENCIES[label]
    phase = 2 * np.pi * (frequency * time + rng.random())
    return 0.35 * (frequency > 0) * (np.sin(phase) + 0.4 * np.sin(2 * phase))


def simulate_eeg(paradigm, rng):
    """Returns responses in 1/f noise with an alpha peak, mixed differently for each person."""
    class_names = list(EVOKED_PEAKS if paradigm == "evoked" else FLICKER_FREQUENCIES)
    labels, width = np.resize(class_names, WINDOWS_PER_PERSON), len(CHANNELS)
    frequencies, time = np.fft.rfftfreq(LENGTH, 1 / RATE), np.arange(LENGTH) / RATE
    shared_mixing, x = rng.normal(0.5, 0.5, (width, width)), []
    for _ in range(PERSON_COUNT):
        alpha_peak = np.exp(-0.5 * (frequencies - rng.uniform(9, 11)) ** 2)
        spectrum = 1 / np.sqrt(frequencies.clip(min=1)) + alpha_peak
        white_noise = rng.normal(size=(len(labels), width, LENGTH))
        activity = np.fft.irfft(np.fft.rfft(white_noise) * spectrum)
        activity /= activity.std()
        delayed = time - rng.normal(0, 0.01)
        activity[:, 0] += [simulate_response(paradigm, label, delayed, rng) for label in labels]
        mixing = 10 * rng.lognormal(0, 0.3) * rng.normal(shared_mixing, 0.4)  # To microvolts.
        x.append(rng.normal(mixing @ activity, 1).transpose(0, 2, 1))
    people = np.repeat(np.arange(1, PERSON_COUNT + 1), len(labels))
    y = np.tile(labels, PERSON_COUNT)
    return Windows(np.concatenate(x), y, people, channels=CHANNELS, rate=RATE)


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
    parser.add_argument("--paradigm", choices=["flicker", "evoked"], default="flicker")
    parser.add_argument("--output", default="eeg_pond.keras")
    args = parser.parse_args()
    if args.data:
        data = datasets.load(args.data)
        train, test = data.train, data.test
    else:
        train, test = simulate_eeg(args.paradigm, np.random.default_rng(args.seed)).split(0.7)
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
