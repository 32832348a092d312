import gzip

import pytest

from simcluster.core.errors import InputError
from simcluster.files import source
from simcluster.files.table import read_table


def read(folder, content):
    (folder / "t.csv").write_bytes(content)
    return read_table(folder / "t.csv", ["name", "gpus"])


def test_a_table_is_found_by_its_names_and_keeps_its_lines(tmp_path):
    table = read(tmp_path, b"Our nodes\n\nName;GPUs\n007;0,5\n\n008;many\n")
    assert table.text(table.find("sn", "name")).tolist() == ["007", "008"]
    assert table.numbers(table.find("gpus"))[0] == 0.5
    assert table.find("cpus") is None
    with pytest.raises(InputError, match='line 6: GPUs is "many"'):
        table.check()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"name,gpus\n" + b"x" * 2**21), "line 2: the line is longer than the limit"),
        (b"name,gpus" + b",x" * 1000, "1,000 columns"),
        (gzip.compress(b"name,gpus\n" * 1000)[:-12], "cut short"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))), "too many times"),
        (bytes(range(256)), "is not text"),
        (b"\xff\xfea", "UTF-16"),
    ],
    ids=["line", "columns", "cut", "layers", "binary", "utf-16"],
)
def test_what_cannot_be_a_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("limit", "message"), [("MAX_BYTES", "GiB"), ("MAX_LINES", "lines")])
def test_limits_hold_for_the_unpacked_content(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(source, limit, 5000)
    with pytest.raises(InputError, match=f"the limit of .* {message}"):
        read(tmp_path, gzip.compress(b"name,gpus\n" * 10_000))


@pytest.mark.parametrize(("name", "message"), [("none.csv", "No such file"), (".", "is a folder")])
def test_a_wrong_path_gets_its_cause(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, [])
