import json
import random

import pytest

from rlrepro.errors import InputError
from rlrepro.files import PARTIAL_PREFIX
from rlrepro.runs.folder import layout
from rlrepro.runs.folder.layout import RunFolder


def test_rows_read_from_the_end_are_the_rows(tmp_path):
    rng, folder = random.Random(0), RunFolder(tmp_path)
    sizes = [rng.choice([0, 10, 70_000, 300_000]) for _ in range(20)]
    rows = [
        {"iteration": i, "steps": i, "seconds": 0, "text": "x" * size}
        for i, size in enumerate(sizes)
    ]
    folder.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"iter')
    assert folder.metrics() == rows
    assert list(folder.rows_from_the_end()) == rows[::-1]


@pytest.mark.parametrize(
    "line", ["[1]", "{}", "[" * 900, '{"x": "' + "x" * 2000 + '"}'], ids=range(4)
)
def test_a_line_that_is_no_row_is_named(tmp_path, monkeypatch, line):
    monkeypatch.setattr(layout, "MAX_ROW_BYTES", 1000)
    folder = RunFolder(tmp_path)
    folder.metrics_path.write_text(f'{{"iteration": 1, "steps": 5, "seconds": 0}}\n{line}\n')
    with pytest.raises(InputError, match="line 2 is damaged"):
        folder.metrics()


def test_what_a_killed_export_left_in_a_run_does_not_bar_it(tmp_path):
    (tmp_path / "export" / f"{PARTIAL_PREFIX}1").mkdir(parents=True)
    (torn := tmp_path / f"{PARTIAL_PREFIX}1-last.h5").touch()
    with RunFolder(tmp_path).locked():
        assert not torn.exists()
