import io
import itertools
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tiny

import pond_keras
from pond_keras import workflow
from pond_keras.utils import files

pytestmark = pytest.mark.one_backend


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path = tiny.model("SourceOnly"), tmp_path_factory.mktemp("files") / "model.keras"
    model.fit(tiny.windows({1: 9}), **tiny.BRIEF)
    model.save(path)
    return path


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.writing(path, overwrite=True) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("method", "name"), [("save", "m.keras"), ("save_weights", "m.weights.h5")]
)
def test_an_interrupted_save_leaves_the_earlier_model(saved, tmp_path, monkeypatch, method, name):
    def interrupt(store):
        raise KeyboardInterrupt

    model = pond_keras.load_model(saved)
    getattr(model, method)(path := tmp_path / name)
    earlier = path.read_bytes()
    monkeypatch.setattr(type(model.scaling), "save_own_variables", staticmethod(interrupt))
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(path)
    assert path.read_bytes() == earlier and list(tmp_path.iterdir()) == [path]


def test_the_writer_needs_only_the_standard_library():
    tiny.python("-I", "-S", files.__file__)


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), files.writing(path := tmp_path / "out.csv") as partial:
        partial.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_a_flipped_or_missing_byte_is_reported_as_damage(saved, tmp_path):
    whole = saved.read_bytes()
    assert pond_keras.load_model(saved).class_names == list(tiny.CLASSES)
    flipped = np.frombuffer(whole, np.uint8).copy()
    flipped[len(whole) // 2] ^= 1
    for content in (b"", whole[:-100], flipped.tobytes()):
        (path := tmp_path / "bad.keras").write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.keras is damaged"):
            pond_keras.load_model(path)


def test_load_model_refuses_weight_larger_than_file(saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "big.keras", "w") as new:
        weights = io.BytesIO(old.read("model.weights.h5"))
        with h5py.File(weights, "r+") as file:
            del file["vars/0"]
            file.create_dataset("vars/0", (10**7,), "float32", chunks=True)
        for name in old.namelist():
            new.writestr(name, weights.getvalue() if name.endswith(".h5") else old.read(name))
    with pytest.raises(ValueError, match=r"big\.keras is damaged"):
        pond_keras.load_model(tmp_path / "big.keras")


def test_a_newer_format_says_to_upgrade(saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "new.keras", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'"format_version": ', b'"format_version": 9')
            )
    with pytest.raises(ValueError, match=r"^Can't open [^\n{]* Upgrade pond_keras\.$"):
        pond_keras.load_model(tmp_path / "new.keras")


def test_another_keras_model_is_refused(tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    with pytest.raises(ValueError, match="Expected a trained pond_keras model"):
        pond_keras.load_model(tmp_path / "other.keras")


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=A1", "+1", "-x", "@a", "\t=1", "a,b", "a\r=1", -1, "walk"]
    assert workflow.to_csv({"=name": cells}) == (
        "'=name\n'=A1\n'+1\n'-x\n'@a\n'\t=1\n\"a,b\"\n\"a\r=1\"\n-1\nwalk\n"
    )


@pytest.mark.parametrize("failing_move", range(5))
def test_writing_all_restores_every_file_when_a_move_fails(tmp_path, monkeypatch, failing_move):
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.html")]
    for path in paths[1:]:
        path.write_text(f"old {path.name}")
    replace, move_numbers = Path.replace, itertools.count()

    def replace_or_fail(source, destination):
        if next(move_numbers) == failing_move:
            raise OSError("No space left on device")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(OSError, match="No space"), files.writing_all(paths, True) as partials:
        for partial in partials:
            partial.write_text("new")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"b.csv": "old b.csv", "c.html": "old c.html"}


@pytest.mark.parametrize("index", range(2))
def test_writing_all_writes_nothing_when_one_output_appears_meanwhile(tmp_path, index):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    with pytest.raises(FileExistsError), files.writing_all(paths) as partials:
        for path in [*partials, paths[index]]:
            path.write_text("text")
    assert list(tmp_path.iterdir()) == [paths[index]]


def test_writing_all_refuses_two_paths_to_one_file(tmp_path):
    (tmp_path / "b.csv").symlink_to(tmp_path / "a.csv")
    with pytest.raises(ValueError, match="are the same file"):
        files.check_all_writable([tmp_path / "a.csv", tmp_path / "b.csv"], overwrite=True)
