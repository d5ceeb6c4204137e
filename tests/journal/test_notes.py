import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from executors.journal.notes import add_note, notes_folder, read_notes
from executors.model.errors import StorageError
from executors.model.submissions import NodeEvent


def test_a_note_is_found_by_its_nodes_short_name(tmp_path):
    folder = str(tmp_path / "new")
    assert read_notes(folder, ["n1"]) == []
    add_note(folder, ["n1.example.org", "n10"], "bad DIMM\né", 5, "bob")
    assert read_notes(folder, ["n1", "n2"]) == [NodeEvent("n1", 5, None, "bad DIMM\né", "note by bob")]
    assert [note.node for note in read_notes(folder, ["n10.ib"])] == ["n10.ib"]


def test_many_writers_lose_nothing(tmp_path):
    folder = str(tmp_path / "new")

    def write(writer):
        for n in range(10):
            add_note(folder, ["n1"], f"{writer}.{n}" + " " * 9000, 5, "bob")
        return {note.text.strip() for note in read_notes(folder, ["n1"])}

    with ThreadPoolExecutor(16) as pool:
        for writer, seen in enumerate(pool.map(write, range(16))):
            assert seen >= {f"{writer}.{n}" for n in range(10)}
    assert len(read_notes(folder, ["n1"])) == len(os.listdir(folder)) == 160


def test_others_can_read_it_whatever_the_umask(tmp_path):
    before = os.umask(0o077)
    try:
        path = add_note(str(tmp_path), ["n1"], "x", 5, "bob")
    finally:
        os.umask(before)
    assert os.stat(path).st_mode & 0o777 == 0o644


def test_a_file_that_is_no_note_hides_no_other(tmp_path):
    note = b'{"nodes": ["n1"], "author": "", "reason": "", "at": %s}'
    for n, data in enumerate([b"", b"\xff", b"[]", b"{}", note % b"null", note % (b"9" * 400)]):
        (tmp_path / f"0{n}.json").write_bytes(data)
    (tmp_path / "0.json").mkdir()
    (tmp_path / "unfinished.part").write_bytes(note % b"5")
    add_note(str(tmp_path), ["n1"], "real", 5, "bob")
    assert [each.text for each in read_notes(str(tmp_path), ["n1"])] == ["real"]


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cannot write a note"):
        add_note(str(tmp_path / "file"), ["n1"], "x", 5, "bob")


def test_the_variable_beats_the_site_which_beats_the_users_own(monkeypatch):
    monkeypatch.delenv("RUNJOBS_NODE_NOTES", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", "/data")
    assert [notes_folder(None), notes_folder("/site")] == ["/data/runjobs/node-notes", "/site"]
    monkeypatch.setenv("RUNJOBS_NODE_NOTES", "/team")
    assert notes_folder("/site") == "/team"
