import pytest
from toys import RandomWalk

import rlrepro
from rlrepro.runs.folder.journal import JournalFile
from rlrepro.runs.folder.layout import RunFolder

RECORDS = [b"first", b"", b"\0" * 40, b"last"]


def test_a_file_torn_anywhere_keeps_its_whole_records_and_takes_more(tmp_path):
    path, ends = tmp_path / "journal.bin", []
    for record in RECORDS:
        JournalFile(path).append(record)
        ends.append(path.stat().st_size)
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        JournalFile(path).append(b"new")
        whole = sum(end <= length for end in ends)
        assert JournalFile(path).records() == [*RECORDS[:whole], b"new"]


def test_zeros_that_a_power_cut_left_are_no_records(tmp_path):
    JournalFile(tmp_path / "journal.bin").append(b"first")
    with (tmp_path / "journal.bin").open("ab") as file:
        file.write(bytes(4096))
    assert JournalFile(tmp_path / "journal.bin").records() == [b"first"]


def test_records_outlive_a_stop_and_not_a_checkpoint(walk_config, tmp_path, monkeypatch, refusal):
    seen = []

    def before_step(walk):
        seen.append(walk.context.journal.records())
        walk.context.journal.append(b"episode")
        if len(seen) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(before_step))
    with pytest.raises(KeyboardInterrupt):
        rlrepro.train(walk_config, tmp_path / "run", iterations=2)
    assert "already holds a run" in refusal("train", walk_config, "--out", tmp_path / "run")
    rlrepro.resume(tmp_path / "run")
    assert seen == [[], [b"episode"], []]
    assert not RunFolder(tmp_path / "run").journal_path.exists()
