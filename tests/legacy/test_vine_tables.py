import numpy as np
import pytest
from vine_folders import write_generation

from rlrepro.errors import InputError
from rlrepro.legacy import vine_tables
from rlrepro.legacy.vine_tables import generation_folders, member, read_generation
from support import DATA, shared_file

ATARI_ES = DATA / "viewer" / "atari_es"
RAM = list(range(128))
PARENT = [1.5, -2.5, 30.0, 0.02]
OFFSPRING = [[1.0, -2.0, 25.0, 7, 1000, 1], [3.0, -4.0, 35.0, 0, 1000, -1]]


def test_upstreams_humanoid_sample():
    folders = generation_folders(shared_file("golden/neuroevolution/vine/mujoco_final_xy"))
    assert list(folders) == [96, 97, 98]
    table = read_generation(folders[97])
    assert (table.writer, table.behaviours.shape, table.sigma) == ("mujoco_es", (200, 2), 0.02)
    assert table.parent_fitness == 6860.91601562
    assert table.behaviours[1] == pytest.approx([1.06257147541, -0.461849143519])
    assert (table.fitness[1], table.signs[1]) == (508.767913818, -1)
    assert (table.episode_seeds[1], table.noise_indices[1].item()) == (1643446350, 244204150)


def test_upstreams_atari_es_writer():
    table = read_generation(generation_folders(ATARI_ES)[0])
    assert (table.writer, table.behaviours.shape) == ("atari_es", (6, 128))
    assert table.behaviours.dtype == np.uint8
    assert table.behaviours[0, :3].tolist() == [0, 69, 118]
    assert table.fitness.tolist() == [0, 10, 10, 0, 10, 0]
    assert table.lengths.tolist() == [60] * 6
    assert (table.noise_indices[2].item(), table.episode_seeds[2]) == (6683575, 636770)
    assert table.signs.tolist() == [1, -1] * 3


@pytest.mark.parametrize("behaviour", [RAM, [0.5, -0.25]], ids=["ram", "reduced"])
@pytest.mark.parametrize("genomes", [[[5], [5, 6, 7]], [[5, 6], [5, 7]]], ids=["ragged", "even"])
def test_ga_rows_end_in_a_genome(tmp_path, behaviour, genomes):
    rows = [[*behaviour, 80.0, 300, *genome, 9] for genome in genomes]
    table = read_generation(write_generation(tmp_path, 3, [*behaviour, 90, 310, 5, 2, 0.005], rows))
    assert (table.writer, table.sigma, table.parent_fitness) == ("atari_ga", 0.005, 90)
    assert table.behaviours.tolist() == [behaviour] * 2
    assert [indices.tolist() for indices in table.noise_indices] == genomes
    assert (table.episode_seeds.tolist(), table.lengths.tolist()) == ([9, 9], [300, 300])


def test_generations_are_found_from_any_level_and_sorted_as_numbers(tmp_path):
    for number in (10000, 9999):
        folder = write_generation(tmp_path, number, PARENT, OFFSPRING)
    assert list(generation_folders(tmp_path)) == [9999, 10000]
    assert list(generation_folders(tmp_path / "snapshots")) == [9999, 10000]
    assert list(generation_folders(folder)) == [9999]


def test_a_byte_order_mark_tabs_and_blank_lines_change_nothing(tmp_path):
    folder = write_generation(tmp_path, 0, PARENT, OFFSPRING)
    member(folder, "offspring", ".dat").write_text("\ufeff1\t2 25 7 1000 1\n\n3 4 35 0 1000 -1")
    assert read_generation(folder).fitness.tolist() == [25, 35]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("1 2 3 4 5 1\n1 2 x 4 5 1", "line 2: .*'x'"),
        ("1 2 3 4 5 1\n\n1 2 nan 4 5 1", "line 3: nan is not a finite"),
        ("1 2 1e39 4 5 1", "line 1: 1e.39 is not a finite"),
        ("1 2 3 4 5 1\n1 2 3", "rows of 3 to 6 numbers.*cut short"),
        ("1 2 3 4 -5 1", "-5 cannot be a row's noise index"),
        ("1 2 3 4.5 5 1", "4.5 cannot be a row's episode seed"),
    ],
)
def test_a_damaged_table_is_named_with_its_fault(tmp_path, text, message):
    folder = write_generation(tmp_path, 0, PARENT, OFFSPRING)
    member(folder, "offspring", ".dat").write_text(text)
    with pytest.raises(InputError, match=f"snapshot_offspring_0000.dat.*{message}"):
        read_generation(folder)


def test_a_missing_table_is_named(tmp_path):
    folder = write_generation(tmp_path, 0, PARENT, OFFSPRING)
    member(folder, "parent", ".dat").unlink()
    with pytest.raises(InputError, match=r"snapshot_parent_0000\.dat is missing"):
        read_generation(folder)


@pytest.mark.parametrize(
    ("piece", "times", "message"),
    [
        ("\n", vine_tables.MAX_ROWS + 1, "1,000,000 rows"),
        ("1 ", vine_tables.MAX_COLUMNS + 1, "100,000 numbers in a row"),
        ("1", vine_tables.MAX_ROW_BYTES + 1, "3,200,000 bytes in a row"),
    ],
    ids=["rows", "columns", "row bytes"],
)
def test_tables_beyond_the_limits_are_refused(tmp_path, piece, times, message):
    folder = write_generation(tmp_path, 0, PARENT, OFFSPRING)
    member(folder, "offspring", ".dat").write_text(piece * times)
    with pytest.raises(InputError, match=f"beyond the limit of {message}"):
        read_generation(folder)


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    folder = write_generation(tmp_path, 0, PARENT, OFFSPRING)
    with member(folder, "offspring", ".dat").open("r+b") as sparse:
        sparse.truncate(vine_tables.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,073,741,824 bytes"):
        read_generation(folder)


def damaged(content, rng):
    tokens = [b"", b" ", b"\n", b"\r", b"\0", b"\xff", b"\x1c", b"-", b"e99", b"nan", b"#", b"1_0 "]
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        removed = rng.choice([0, 1, 4, 40, len(content)])
        inserted = tokens[rng.integers(len(tokens))] if rng.random() < 0.8 else rng.bytes(3)
        content = content[:start] + inserted + content[start + removed :]
    return content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("parent", "rows"),
    [
        (PARENT, OFFSPRING),
        ([*RAM, 9, 60, 3, 0.02], [[*RAM, 8, 60, 1000, 4, 1], [*RAM, 7, 60, 1000, 5, -1]]),
        ([*RAM, 9, 60, 11, 3, 0.02], [[*RAM, 8, 60, 11, 12, 4], [*RAM, 7, 60, 11, 12, 13, 5]]),
    ],
    ids=["mujoco_es", "atari_es", "atari_ga"],
)
def test_fuzzed_tables_load_whole_or_are_refused_in_one_line(tmp_path, parent, rows):
    folder = write_generation(tmp_path, 0, parent, rows)
    originals = {path: path.read_bytes() for path in sorted(folder.iterdir())}
    rng = np.random.default_rng(0)
    loaded, refusals = 0, []
    for _ in range(400):
        for path, content in originals.items():
            path.write_bytes(damaged(content, rng) if rng.random() < 0.6 else content)
        try:
            table = read_generation(folder)
        except InputError as error:
            refusals.append(str(error))
            continue
        loaded += 1
        assert table.behaviours.shape == (len(table.fitness), len(table.parent_behaviour))
        assert len(table.noise_indices) == len(table.episode_seeds) == len(table.fitness)
        assert all(len(indices) for indices in table.noise_indices)
        assert np.isfinite(table.behaviours).all()
    assert min(loaded, len(refusals)) > 40
    assert all(".dat" in message and "\n" not in message for message in refusals)
