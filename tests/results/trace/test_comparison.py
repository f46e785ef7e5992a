"""`rlrepro trace` and its comparison, on ES and the GA, which need no TensorFlow."""

import json
import subprocess
import sys

import numpy as np
import pytest

from rlrepro.cli import main
from rlrepro.errors import InputError
from rlrepro.results.trace import reference
from rlrepro.results.trace.comparison import compare_traces
from rlrepro.results.trace.layout import About, thinned


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "ref.npz"
    reference.trace("es/cartpole-quick", path)
    return path


@pytest.fixture
def es(path):
    return dict(np.load(path))


def made_by_hand(inputs, results):
    shapes = {name: array.shape for name, array in results.items()}
    names = {"config": "", "algorithm": "", "env": "", "settings": {}, "variants": []}
    about = About(inputs=list(inputs), results=shapes, **names).model_dump_json()
    kept = {name: thinned(array) for name, array in results.items()}
    return inputs | kept | {"about": about, "variant_places": [], "variant_values": []}


def test_it_names_the_first_difference_in_our_order_and_its_place(es):
    ranks = es["ranks"].copy()
    ranks[3, 1] += 0.25
    comparison = compare_traces(es, {"gradient": 0 * es["gradient"], "ranks": ranks, "x": [1]})
    first, second = comparison.differences
    assert not comparison
    assert (comparison.first_difference, second.array) == ("ranks", "gradient")
    assert (first.index, first.error, first.explanations) == ([3, 1], pytest.approx(0.25), [])
    assert (comparison.not_given, comparison.ignored) == (["new_weights", "final_weights"], ["x"])
    assert "at [3, 1]" in str(comparison)
    assert "1 of 16 differ" in str(comparison)


def test_rounding_and_harmless_shapes_agree(es):
    mine = {"ranks": es["ranks"].ravel() * (1 + 1e-6), "gradient": es["gradient"][:, None].tolist()}
    assert compare_traces(es, mine).agreeing == ["ranks", "gradient"]


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
def test_what_is_not_finite_never_agrees(es, wrong):
    es["new_weights"], ours = es["new_weights"].copy(), dict(es)
    es["new_weights"][5] = wrong
    [difference] = compare_traces(ours, es).differences
    assert (difference.index, difference.error) == ([5], None)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("gradient", lambda es: es["gradient"] / 0.05, "yours is 20 times ours"),
        ("ranks", lambda es: es["ranks"][::-1], "the same numbers in another order"),
        ("ranks", lambda es: es["ranks"].T, "transposed"),
        (
            "ranks",
            lambda es: es["scores"].argsort(None, "stable").argsort() / 15 - 0.5,
            "tied scores are ranked in their order",
        ),
        (
            "new_weights",
            lambda es: es["weights"] + 1.02 * (es["new_weights"] - es["weights"]),
            "your step is 1.02 times ours",
        ),
    ],
)
def test_it_explains(es, name, change, words):
    [[explanation]] = (d.explanations for d in compare_traces(es, {name: change(es)}).differences)
    assert words in explanation


def test_another_setting_is_named_and_leaves_the_inputs_alone(es):
    other = reference.trace("es/cartpole-quick", overrides={"weight_decay": 0})
    explanations = compare_traces(es, other).differences[0].explanations
    assert explanations == ["yours is what results when weight_decay is 0.0"]


def test_whole_numbers_must_be_equal():
    trace = reference.trace("ga/cartpole-quick", overrides={"population": 20_000})
    assert compare_traces(trace, {"elite": 20_000}).agrees
    assert not compare_traces(trace, {"elite": 20_001}).agrees


def test_a_large_layer_is_given_whole_and_compared_by_some_rows():
    whole = np.random.default_rng(0).normal(size=(400, 100))
    trace = made_by_hand({}, {"gradients/fc/w": whole.copy()})
    assert trace["gradients/fc/w"].shape == (134, 100)
    assert compare_traces(trace, {"gradients/fc/w": whole}).agrees
    whole[300, 7] += 1
    assert compare_traces(trace, {"gradients/fc/w": whole}).differences[0].index == [300, 7]


def test_a_step_is_loosely_held_only_where_its_gradient_is_mere_rounding():
    results = {"gradients/b": np.array([1, 1e-8, 0]), "new_weights/b": np.array([-0.01, -0.004, 0])}
    trace = made_by_hand({"weights/b": np.zeros(3)}, results)
    moved = (results["new_weights/b"] + 0.005 * row for row in np.eye(3))
    assert [compare_traces(trace, {"new_weights/b": x}).agrees for x in moved] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("mine", "words"),
    [
        (lambda es: {}, "none of the trace's results"),
        (lambda es: {"scores": es["scores"]}, "none of the trace's results"),
        (lambda es: {"ranks": es["ranks"], "gradients": 1}, "did you mean 'gradient'"),
        (lambda es: {"ranks": "best"}, "give plain numbers"),
        (lambda es: {"ranks": [[1], [2, 3]]}, "give NumPy arrays"),
        (lambda es: es | {"scores": es["scores"] + 1}, "its scores is not the trace's"),
    ],
)
def test_bad_arrays_are_refused(es, mine, words):
    with pytest.raises(InputError, match=words):
        compare_traces(es, mine(es))


def test_bad_files_and_flags_get_one_line(path, tmp_path, refusal):
    np.savez(mine := tmp_path / "mine.npz", ranks=np.zeros(16))
    np.savez(tmp_path / "pickled.npz", ranks=np.array([None]))
    np.save(tmp_path / "one.npy", np.zeros(3))
    (tmp_path / "cut.npz").write_bytes(path.read_bytes()[:900])
    for name in "pickled.npz", "one.npy", "cut.npz":
        assert "not a whole .npz" in refusal("trace", "--compare", path, tmp_path / name)
    assert "No such file" in refusal("trace", "--compare", path, tmp_path / "absent.npz")
    assert "name first the file" in refusal("trace", "--compare", mine, path)
    assert "neither a config" in refusal("trace", "--compare", path, mine, "--seed", 0)
    assert "--out" in refusal("trace", "ppo/cartpole")
    assert "has no trace" in refusal("trace", "ns-es/maze-quick", "--out", tmp_path / "new.npz")
    assert "did not write it" in refusal("trace", "es/cartpole-quick", "--out", mine)


def test_the_command_writes_describes_and_compares(tmp_path, capsys, answer):
    ref, mine = tmp_path / "ref.npz", tmp_path / "mine.npz"
    assert main.run(["trace", "ga/cartpole-quick", "--out", str(ref)]) == 0
    assert "fittest first" in capsys.readouterr().out
    written = answer("trace", "ga/cartpole-quick", "--out", ref, "--set", "parents=3")
    assert written["results"]["parents"] == [3]
    np.savez(mine, parents=np.load(ref)["parents"])
    result = answer("trace", "--compare", ref, mine)
    assert (result["agrees"], result["first_difference"]) == (True, None)


def test_comparing_exits_with_1_and_never_loads_tensorflow(path, tmp_path):
    np.savez(tmp_path / "mine.npz", ranks=np.full(16, np.nan))
    forbid = "import sys; sys.modules['tensorflow'] = None"
    program = f"{forbid}; from rlrepro.cli.main import main; main()"
    arguments = "trace", "--compare", path, tmp_path / "mine.npz", "--json"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.returncode, result["agrees"], result["first_difference"]) == (1, False, "ranks")
