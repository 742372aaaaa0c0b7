"""Atomic writes replace a file completely and leave no temporary file."""

import pytest

from teamgp.core.files import make_temporary_path, open_atomically, write_text


def test_write_removes_stale_temporary_files_of_same_path(tmp_path):
    path, other = tmp_path / "team[1].toml", make_temporary_path(tmp_path / "other.toml")
    for temporary_path in (make_temporary_path(path), other):
        temporary_path.write_text("half")
    write_text(path, "whole")
    assert set(tmp_path.iterdir()) == {path, other}


def test_concurrent_writes_leave_one_complete_version(tmp_path):
    path = tmp_path / "team.toml"
    with open_atomically(path) as file:
        file.write(b"slow")
        write_text(path, "quick")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() in ("slow", "quick")


def test_write_rejects_directory(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a directory"):
        write_text(tmp_path, "text")
