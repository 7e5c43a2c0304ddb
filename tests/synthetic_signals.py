"""Signals `(windows, channels, time)` of one domain, each of which suits one linear expert."""

import numpy as np

from pond_keras import Windows

CLASS_COUNT = 4
LABELS = np.arange(96) % CLASS_COUNT
CODES = np.random.default_rng(0).choice([-1.0, 1.0], (CLASS_COUNT, 64))


def mix_with_noise(source, rng):
    """Hides `source` among five stronger ones, under a mixing that is the domain's own."""
    sources = rng.normal(size=(len(source), 6, source.shape[1])) * np.c_[[1, 3, 3, 3, 3, 3]]
    sources[:, 0] += source
    return (rng.normal(size=(6, 6)) @ sources / 10).astype(np.float32)


def create_flicker(rng):
    cycles = (11 + 3 * LABELS[:, None]) * np.arange(128) / 128 + rng.random((len(LABELS), 1))
    return mix_with_noise(1.5 * np.sin(2 * np.pi * cycles), rng)


def create_codes(rng):
    return mix_with_noise(CODES[LABELS], rng)


def create_impacts(rng):
    """Bursts at the class's multiple of the domain's speed, which ring the domain's resonance."""
    time, speed, resonance = np.arange(1024), rng.uniform(0.75, 1.4), rng.uniform(0.2, 0.4)
    cycles = np.array([9, 11, 14, 19])[LABELS, None] * speed * time / 1024
    bursts = np.exp(-12 * ((cycles + rng.random((len(LABELS), 1))) % 1))
    x = rng.normal(6 * bursts * np.sin(2 * np.pi * resonance * time), 0.5)
    return x[:, None].astype(np.float32)


def create_rhythms(rng):
    """The class attenuates one of four sources, which each domain mixes a little differently."""
    sources = rng.normal(size=(len(LABELS), 4, 128)) * (1 - 0.4 * np.eye(4)[LABELS, :, None])
    mixing = rng.lognormal() * rng.normal(np.eye(4) + 1, 0.1)
    return (mixing @ sources).astype(np.float32)


def create_sawtooths(rng):
    """Waves of random phase. The classes differ in period and in the direction of their ramps."""
    ramps = (np.arange(128) / (8 + 8 * (LABELS[:, None] // 2)) + rng.random((len(LABELS), 1))) % 1
    x = rng.normal(3 * (ramps - 0.5) * (-1) ** LABELS[:, None], 0.2)
    return x[:, None].astype(np.float32)


def create_drifting_features(rng):
    """Steps of very different scales. The class shows in a small one, behind the domain's drift."""
    x = rng.normal(10, 0.1, (len(LABELS), 4, 3)) + rng.normal(size=(4, 3))
    x[:, :, 2] += 2 * np.eye(4)[LABELS]
    return (x * [0.1, 1e-3, 1e-5]).astype(np.float32)


def create_windows(create_signals, domains, seed=0):
    rng = np.random.default_rng(seed)
    x = np.concatenate([create_signals(rng) for _ in domains]).transpose(0, 2, 1)
    return Windows(x, np.tile(LABELS, len(domains)), np.repeat(list(domains), len(LABELS)))
