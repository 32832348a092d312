import pytest

from simcluster.core.errors import InputError
from simcluster.files.write import atomic, write_text


def test_a_file_appears_only_once_it_is_whole(tmp_path):
    path = tmp_path / "new" / "trace.csv.gz"
    with atomic(path) as partial:
        partial.write_text("all")
        assert partial.name.endswith(".csv.gz")
        assert not path.exists()
    assert [it.read_text() for it in path.parent.iterdir()] == ["all"]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with atomic(tmp_path / "a.txt") as partial:
            partial.write_text("ha")
            raise KeyboardInterrupt

    write_text(tmp_path / "a.txt", "Zoë\n")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [it.read_bytes() for it in tmp_path.iterdir()] == [b"Zo\xc3\xab\n"]


@pytest.mark.parametrize("name", ["file/a.txt", "folder"])
def test_a_place_that_cannot_be_written_is_an_input_error(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        write_text(tmp_path / name, "text")
    assert sorted(it.name for it in tmp_path.iterdir()) == ["file", "folder"]
