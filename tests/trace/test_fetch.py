import hashlib
import io
import socket
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from simcluster.cli.main import execute
from simcluster.core.errors import InputError
from simcluster.trace.fetch import CATALOG, Entry, Publisher, fetch_entry

BODY = b"hello world\n"
# What `echo hello world | git hash-object --stdin` prints.
ENTRY = Entry(
    "A greeting",
    Publisher("owner/repo", "abc", "CC0", "Someone, 2024"),
    "data/jobs.csv",
    "3b18e512dba79e4c8300dd08aeb37f8e728b8dad",
)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.missing))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as it:
        it.asked, it.status, it.body, it.missing = [], 200, BODY, 0
        it.url = f"http://127.0.0.1:{it.server_port}"
        threading.Thread(target=it.serve_forever, args=(0.01,), daemon=True).start()
        yield it
        it.shutdown()


def files(folder):
    return [it for it in folder.rglob("*") if it.is_file()]


def test_a_file_comes_once_from_its_pinned_address(server, tmp_path):
    for _ in range(2):
        assert fetch_entry(ENTRY, tmp_path, server.url).read_bytes() == BODY
    assert server.asked == ["/owner/repo/abc/data/jobs.csv"]


def test_a_damaged_copy_is_fetched_again(server, tmp_path):
    fetch_entry(ENTRY, tmp_path, server.url).write_bytes(b"hello wordl\n")
    assert fetch_entry(ENTRY, tmp_path, server.url).read_bytes() == BODY


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("missing", 5, "cut off, 5 bytes before its end"),
        ("body", b"something else", "not the published file"),
        ("status", 404, "Not Found"),
    ],
)
def test_a_bad_download_leaves_nothing(server, tmp_path, name, value, message):
    setattr(server, name, value)
    with pytest.raises(InputError, match=message):
        fetch_entry(ENTRY, tmp_path, server.url)
    assert not files(tmp_path)


def test_with_no_network_the_error_says_where_to_put_the_file(tmp_path):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot download .* save it as .*jobs\.csv"):
            fetch_entry(ENTRY, tmp_path, f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert not files(tmp_path)


def test_a_member_is_taken_out_of_its_archive(server, tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data/Earth/log.csv", "earth")
        archive.writestr("data/Venus/log.csv", "venus")
    server.body = buffer.getvalue()
    digest = hashlib.sha1(b"blob %d\0" % len(server.body) + server.body).hexdigest()
    entry = replace(ENTRY, path="data.zip", blob_sha1=digest, member="Venus/log.csv")
    assert fetch_entry(entry, tmp_path, server.url).read_text() == "venus"


def test_the_command_prints_the_path_the_licence_and_the_citation(
    server, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(CATALOG, "greeting", ENTRY)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert execute(["fetch", "greeting", "--mirror", server.url]) == 0
    out, err = capsys.readouterr()
    assert [out.strip()] == [str(it) for it in files(tmp_path / "simcluster")]
    assert err == "Licence: CC0\nCite: Someone, 2024\n"


def test_names_are_listed_and_an_unknown_one_gets_the_nearest(server, capsys):
    assert execute(["fetch", "--list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(CATALOG)
    assert execute(["fetch", "helios-venis", "--mirror", server.url]) == 2
    assert "Did you mean helios-venus" in capsys.readouterr().err


def test_the_catalog_holds_the_published_addresses_and_hashes(data):
    published = (data.parent / "specs" / "trace-formats.md").read_text("utf-8")
    for entry in CATALOG.values():
        (line,) = (it for it in published.splitlines() if f"| {entry.blob_sha1} |" in it)
        assert f"`{entry.path}`" in line
        assert f"{entry.publisher.repository}@{entry.publisher.commit}" in published
