import numpy as np
import pytest

pd = pytest.importorskip("pandas")


@pytest.fixture(scope="session")
def make_log():
    """Makes a table of two people at 50 Hz, each of whom walks for 4 s and then sits for 4 s."""

    def make(seed=0):
        noise = np.random.default_rng(seed).normal(size=(800, 2)).round(4)
        return pd.DataFrame(
            {
                "time": np.tile(np.arange(400) / 50, 2),
                "subject": np.repeat(["07", "12"], 400),
                "ax": noise[:, 0],
                "ay": noise[:, 1],
                "activity": np.tile(np.repeat(["walk", "sit"], 200), 2),
            }
        )

    return make


@pytest.fixture
def log(make_log):
    return make_log()


@pytest.fixture
def save(tmp_path):
    """Writes a table or a text under a name, and returns the path."""

    def write(content, name="log.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            content = content.to_csv(**{"index": False, "lineterminator": "\n", **options})
        path.write_bytes(content.encode())
        return path

    return write


@pytest.fixture
def signal():
    """Six seconds of three channels at 50 Hz."""
    noise = np.random.default_rng(1).normal(size=(300, 3)).round(4)
    return pd.DataFrame({"time": np.arange(300) / 50} | dict(zip("xyz", noise.T, strict=True)))


@pytest.fixture
def assert_signal(signal):
    """Checks that windows of one second have these channels, and `signal` in the first three."""
    expected = signal[["x", "y", "z"]].to_numpy("float32").reshape(6, 50, 3)

    def check(windows, channels=("x", "y", "z"), atol=0):
        assert (windows.channels, windows.rate) == (list(channels), 50)
        np.testing.assert_allclose(windows.x[..., :3], expected, atol=atol, rtol=0)

    return check
