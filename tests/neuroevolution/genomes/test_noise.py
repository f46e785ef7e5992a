import logging
from hashlib import sha256

import numpy as np
import pytest
from evolution_helpers import golden

from rlrepro.errors import RunError
from rlrepro.neuroevolution.genomes import noise

SHORT = 1_000_000


def test_the_table_is_upstreams():
    recorded, table = golden("noise.json"), noise.noise_table()
    assert len(table) == recorded["count"]
    assert table[recorded["indices"]].tolist() == recorded["values"]
    assert sha256(table.data).hexdigest() == recorded["sha256_all"]
    assert not table.flags.writeable


def test_fresh_indices_include_both_ends():
    indices = noise.fresh_indices(np.random.default_rng(0), 100, noise.TABLE_LENGTH - 2)
    assert set(indices) == {0, 1, 2}


@pytest.fixture
def short_table(tmp_path, monkeypatch):
    """An empty cache, in which the table is drawn to a million entries."""
    checksum = int(noise.noise_table()[:SHORT].view("<u8").sum())
    monkeypatch.setattr(noise, "TABLE_LENGTH", SHORT)
    monkeypatch.setattr(noise, "_CHECKSUM", checksum)
    monkeypatch.setenv("RLREPRO_CACHE", str(tmp_path))
    return tmp_path / "noise" / "normal-123.f32"


open_table = noise.noise_table.__wrapped__


def is_upstreams(table):
    return sha256(table.data).hexdigest() == golden("noise.json")["sha256_first_1000000"]


def test_it_is_drawn_once(short_table):
    assert is_upstreams(open_table())
    drawn = short_table.stat()
    assert is_upstreams(open_table())
    assert short_table.stat().st_ino == drawn.st_ino


def flip_a_bit(content):
    return content[:1234] + bytes([content[1234] ^ 1]) + content[1235:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:-4], lambda _: b""])
def test_a_damaged_table_is_named_and_drawn_again(short_table, caplog, damage):
    open_table()
    short_table.write_bytes(damage(short_table.read_bytes()))
    with caplog.at_level(logging.WARNING):
        assert is_upstreams(open_table())
    assert f"The noise table {short_table} is damaged" in caplog.text


def test_a_damaged_table_in_a_read_only_cache_gives_the_remedy(short_table, monkeypatch):
    def read_only(**_):
        raise OSError(30, "Read-only file system")

    open_table()
    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    assert is_upstreams(open_table())
    short_table.write_bytes(b"")
    with pytest.raises(RunError, match=r"noise table .* is damaged.*Read-only.*RLREPRO_CACHE"):
        open_table()
