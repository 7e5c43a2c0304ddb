import hashlib
import io
import json
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import requests

from pond_keras import datasets

pytestmark = pytest.mark.one_backend


def md5(content):
    return hashlib.md5(content).hexdigest()


class Dataverse(BaseHTTPRequestHandler):
    """The two routes of Dataverse's API that list a deposit and serve its files."""

    def do_GET(self):
        files = self.server.files
        if self.server.outages and self.server.outages.pop(0):
            return self.send_error(503)
        if self.path == "/api/datasets/:persistentId?persistentId=doi:10.21979/N9/KJWE5B":
            listed = [
                {"dataFile": {"id": id_, "filename": name.removeprefix("other/"), "md5": md5(body)}}
                for id_, (name, body) in enumerate(files.items())
            ]
            body = json.dumps({"data": {"latestVersion": {"files": listed}}}).encode()
        elif self.path.startswith("/api/access/datafile/"):
            name = list(files)[int(self.path.split("/")[-1])]
            self.server.served.append(name)
            body = files[name][: -1 if name in self.server.damaged else None]
        else:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POND_KERAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def server(monkeypatch, wisdm_files):
    with HTTPServer(("127.0.0.1", 0), Dataverse) as server:
        server.files, server.served, server.damaged = dict(wisdm_files), [], set()
        server.outages = []  # Whether each of the next requests fails.
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        # Every DOI resolves to the stand-in, so no request leaves this machine.
        page = f"http://127.0.0.1:{server.server_port}/dataset.xhtml"
        monkeypatch.setattr("pooch.downloaders.doi_to_url", lambda *_, **__: page)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_loose_files_are_fetched_once_with_progress(server, cache, wisdm_files, capsys):
    server.files |= {"preprocess.py": b"", "raw.zip": b""}
    for _ in range(2):
        assert datasets.load("wisdm").test.domain_names == [2, 10]
    assert server.served == list(wisdm_files)
    assert [path.name for path in cache.iterdir()] == ["wisdm"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_unpacked(server, tmp_path, wisdm_files, kind):
    (tmp_path / "WISDM").mkdir()
    for name, content in wisdm_files.items():
        (tmp_path / "WISDM" / name).write_bytes(content)
    archive = Path(shutil.make_archive(str(tmp_path / "deposit"), kind, tmp_path, "WISDM"))
    server.files = {archive.name: archive.read_bytes()}
    assert len(datasets.load("wisdm").train) == 12


def test_a_bad_checksum_caches_nothing_and_the_next_try_resumes(server, cache, wisdm_files):
    server.damaged = {"test_10.pt"}
    with pytest.raises(OSError, match="MD5 hash"):
        datasets.load("wisdm")
    assert not (cache / "wisdm").exists()
    server.damaged = set()
    assert len(datasets.load("wisdm").test) == 12
    assert server.served == [*wisdm_files, *3 * ["test_10.pt"]]


@pytest.mark.parametrize("files", [{"notes.txt": b""}, {"a.zip": b"no"}, {"../a.zip": b""}])
def test_a_deposit_without_usable_files_is_explained(server, cache, files):
    server.files = files
    with pytest.raises(OSError, match="Could not download wisdm"):
        datasets.load("wisdm")
    assert {path.name for path in cache.glob("*")} <= {"wisdm.partial"}


def test_a_failure_says_where_a_hand_fetched_copy_goes(cache, wisdm_files):
    with pytest.raises(OSError, match="OWDFXO and put them in") as failure:
        datasets.load("hhar")
    assert str(cache / "hhar") in str(failure.value)
    (cache / "hhar").mkdir(parents=True)
    (cache / "hhar" / "test_2.pt").write_bytes(wisdm_files["test_2.pt"])
    assert len(datasets.load("hhar").test) == 6


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_passing_outage_is_retried_and_every_request_has_a_timeout(server, monkeypatch):
    server.outages, timeouts, get = [True, False, False, True], [], requests.get
    monkeypatch.setattr(
        requests, "get", lambda url, **kw: timeouts.append(kw["timeout"]) or get(url, **kw)
    )
    assert len(datasets.load("wisdm").train) == 12
    assert not server.outages and min(timeouts) > 0


@pytest.mark.parametrize("layout", ["loose", "one archive", "two archives"])
def test_two_files_of_one_name_are_refused_unless_they_are_equal(
    server, cache, wisdm_files, layout
):
    def serve(twin):
        server.files = {
            "loose": wisdm_files | {"other/test_2.pt": twin},
            "one archive": {"a.zip": zipped(wisdm_files | {"other/test_2.pt": twin})},
            "two archives": {"a.zip": zipped(wisdm_files), "b.zip": zipped({"test_2.pt": twin})},
        }[layout]

    serve(wisdm_files["test_10.pt"])
    with pytest.raises(OSError, match=r"different files named test_2\.pt"):
        datasets.load("wisdm")
    assert not (cache / "wisdm").exists()
    serve(wisdm_files["test_2.pt"])
    assert len(datasets.load("wisdm").test) == 12


def test_an_archive_gives_its_data_files_and_nothing_else(server, cache, wisdm_files, monkeypatch):
    # Early releases of Python 3.11 lack the filters that make these two safe.
    monkeypatch.delattr(shutil, "unpack_archive")
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, content in (wisdm_files | {"notes.txt": b"notes"}).items():
            (member := tarfile.TarInfo(f"../{name}")).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    server.files = {"a.tar": buffer.getvalue()}
    assert len(datasets.load("wisdm").train) == 12
    assert {path.name for path in cache.parent.rglob("*.*")} == set(wisdm_files)


@pytest.mark.parametrize("name", ["har", "ssc", "mfd"])
def test_a_licence_is_said_before_anything_is_asked_for(name, monkeypatch, caplog):
    said = []
    monkeypatch.setattr(
        "pond_keras.datasets.download._download", lambda *_: said.append(caplog.text)
    )
    with pytest.raises(FileNotFoundError):
        datasets.load(name)
    assert "CC BY-NC" in said[0]
