"""The peers' side of `speed.py`: plain PyTorch, skada's DANN, and aeon's MiniRocket.

The network and the schedule are those that ADATIME uses for HAR.
"""

import numpy as np
import torch
from sklearn.metrics import f1_score
from speed_clock import seconds, warm_seconds
from torch import nn

from pond_keras import datasets, evaluation
from pond_keras.data.windows import find_indices


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = []
        for channels, filters, size in [(9, 64, 5), (64, 128, 8), (128, 128, 8)]:
            blocks += [nn.Conv1d(channels, filters, size, padding="same", bias=False)]
            blocks += [nn.BatchNorm1d(filters), nn.ReLU(), nn.MaxPool1d(2)]
            blocks += [nn.Dropout(0.5)] if filters == 64 else []
        self.encoder = nn.Sequential(*blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten())
        self.classifier = nn.Linear(128, 6)

    def forward(self, x, sample_weight=None):
        return self.classifier(self.encoder(x))


def adversary(outputs):
    hidden = [nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


def dann_step(steps=200):
    """Milliseconds a step, on 32 source and 32 target windows that are in place already."""
    network, judge = Network(), adversary(2)
    optimizer = torch.optim.Adam([*network.parameters(), *judge.parameters()])
    x, y, side = torch.randn(64, 9, 128), torch.randint(6, (32,)), torch.arange(64) // 32

    def train():
        for _ in range(steps):
            features = network.encoder(x)
            loss = nn.functional.cross_entropy(network.classifier(features[:32]), y)
            loss += nn.functional.cross_entropy(judge(2 * features.detach() - features), side)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return {"ms": round(warm_seconds(train) * 1000 / steps, 1)}


def skada_dann(har):
    """The seconds and the mean macro-F1 of five trainings, HAR 16-20 to 1-5."""
    from skada.deep import DANN

    class Judge(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = adversary(1)

        def forward(self, features, sample_weight=None):
            return self.layers(2 * features.detach() - features).sigmoid().flatten()

    def channels_first(windows, sources):
        x = (windows.x - sources.x.mean((0, 1))) / sources.x.std((0, 1))
        return np.ascontiguousarray(x.transpose(0, 2, 1))

    torch.manual_seed(0)
    spent, scores = 0.0, []
    for each in evaluation.suite("har", "small", har):
        sources, classes = each.sources, each.sources.class_names
        x = np.concatenate([channels_first(part, sources) for part in (sources, each.target)])
        y = np.concatenate([find_indices(sources.y, classes), np.full(len(each.target), -1)])
        schedule = {"optimizer": torch.optim.Adam, "lr": 1e-3, "max_epochs": 40, "batch_size": 32}
        model = DANN(
            Network(), "encoder", domain_classifier=Judge(), train_split=None, verbose=0, **schedule
        )
        spent += seconds(model.fit, x, y.astype(np.int64), sample_domain=np.where(y < 0, -1, 1))
        predicted = model.predict(channels_first(each.test, sources), allow_source=True)
        scores.append(f1_score(find_indices(each.test.y, classes), predicted, average="macro"))
    return {"seconds": round(spent, 1), "macro_f1": round(np.mean(scores), 3)}


def throughput(har):
    """MiniRocket's windows a second, on every core."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    data = datasets.load("har", har)
    sources, model = data.train.select(1, 2), MiniRocketClassifier(n_jobs=-1, random_state=0)
    model.fit(sources.x.transpose(0, 2, 1), sources.y)
    x = np.ascontiguousarray(data.test.x.transpose(0, 2, 1))
    return {"windows_per_second": round(len(x) / warm_seconds(model.predict, x))}
