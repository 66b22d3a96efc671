import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from evenhand import EvenhandError
from evenhand.experiments import sources
from evenhand.experiments.sources import Source, locate

CONTENT = b"1,2,3\n"
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    monkeypatch.delenv("EVENHAND_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources.pooch, "os_cache", lambda name: tmp_path / name)
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(
            files=files,
            requests=requests,
            url=f"http://127.0.0.1:{http.server_port}",
            cache=tmp_path / "evenhand",
        )
        http.shutdown()


@pytest.mark.parametrize(
    "name, served", [("/rows", CONTENT), ("/a.zip", zipped(rows=CONTENT))], ids=["file", "archive"]
)
def test_a_download_is_cached_and_fetched_again_only_if_damaged(server, name, served):
    server.files[name] = served
    source = Source("rows", server.url + name, CHECKSUM)
    assert locate(source).read_bytes() == CONTENT
    path = locate(source)
    assert len(server.requests) == 1
    path.write_bytes(b"1,2")
    assert locate(source).read_bytes() == CONTENT
    assert list(server.cache.iterdir()) == [path]


def test_two_members_of_one_archive(server):
    server.files["/a.zip"] = zipped(first=CONTENT, second=CONTENT)
    for name in ("first", "second"):
        assert locate(Source(name, f"{server.url}/a.zip", CHECKSUM)).read_bytes() == CONTENT


@pytest.mark.parametrize(
    "name, served, message",
    [
        ("/rows", b"tampered", "wrong checksum"),
        ("/a.zip", zipped(rows=b"tampered"), "wrong checksum"),
        ("/a.zip", zipped(other=CONTENT), "wrong checksum"),
        ("/a.zip", b"<html>", "Could not get rows"),
        ("/rows", None, "404"),
    ],
    ids=["tampered", "tampered member", "no member", "no archive", "gone"],
)
def test_a_bad_download_is_refused_and_not_kept(server, name, served, message):
    if served is not None:
        server.files[name] = served
    with pytest.raises(EvenhandError, match=f"{message}.*EVENHAND_DATA"):
        locate(Source("rows", server.url + name, CHECKSUM))
    assert not list(server.cache.iterdir())


def test_with_a_data_folder_nothing_is_downloaded(server, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path))
    source = Source("rows", f"{server.url}/rows", CHECKSUM)
    with pytest.raises(EvenhandError, match="has no rows"):
        locate(source)
    (tmp_path / "rows").write_bytes(CONTENT)
    assert locate(source) == tmp_path / "rows"
    assert not server.requests


def test_acs_needs_a_data_folder(server):
    with pytest.raises(EvenhandError, match="Set EVENHAND_DATA"):
        locate(sources.ACS)
