import json
import shutil
from dataclasses import replace
from hashlib import sha256
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from rlrepro.errors import RunError
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify import playing, replays
from rlrepro.results.verify.presentation import heading
from rlrepro.results.verify.replays import MAX_BYTES, agents, genome_in, locate
from support import shared_file

GENOME = [7, [8, 0.002]]


def checksum(content):
    return sha256(content).hexdigest()


def agent_at(path, **fields):
    fields |= {"origin": "owner/name/abc", "path": PurePosixPath(path)}
    return agents()["replay/ppo-cartpole"].model_copy(update=fields)


AGENT = agent_at("agents/Task.pkl", checksum=checksum(b"weights"), statistics=checksum(b"moments"))
PROGRAM = agent_at("display.py", checksum=checksum(json.dumps(GENOME).encode()))


def put(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


@pytest.fixture
def site(server):
    files = {"agents/Task.pkl": b"weights", "agents/Task/obs_rms.pkl": b"moments"}
    put(server.root / AGENT.origin, files)
    return server


def test_a_download_brings_the_statistics_and_happens_once(site):
    file = locate(AGENT)
    assert file.read_bytes() == b"weights"
    assert (file.parent / "Task" / "obs_rms.pkl").read_bytes() == b"moments"
    assert locate(AGENT) == file
    assert site.asked == [
        "/owner/name/abc/agents/Task.pkl",
        "/owner/name/abc/agents/Task/obs_rms.pkl",
    ]


def test_a_damaged_cache_is_downloaded_again(site):
    locate(AGENT).write_bytes(b"weig")
    assert locate(AGENT).read_bytes() == b"weights"


def test_the_users_folder_comes_first_and_only_the_right_file_counts(site, tmp_path):
    files = {"a/Task.pkl": b"other", "b/Task.pkl": b"weights", "b/Task/obs_rms.pkl": b"moments"}
    put(tmp_path / "mine", files)
    assert locate(AGENT, tmp_path / "mine") == tmp_path / "mine" / "b" / "Task.pkl"
    assert site.asked == []


@pytest.mark.parametrize("content", [b"weight", b"weights" + bytes(MAX_BYTES)], ids=["cut", "huge"])
def test_a_download_with_another_checksum_is_not_kept(site, tmp_path, content):
    put(site.root / AGENT.origin, {AGENT.path: content})
    with pytest.raises(RunError, match=r"lacks the published checksum.*--weights"):
        locate(AGENT)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_a_missing_file_gives_its_address_and_the_remedy(site):
    with pytest.raises(RunError, match=r"owner/name/abc/gone\.pkl.*404.*--weights"):
        locate(agent_at("gone.pkl"))


def test_the_genome_is_parsed_out_of_a_program_that_never_runs(server, tmp_path):
    trace = tmp_path / "ran"
    program = f"open({str(trace)!r}, 'w')\nsizes = [1, 2]\nseeds = [7,\n [8, 2e-3]]\n".encode()
    put(server.root / PROGRAM.origin, {"display.py": program})
    assert genome_in(locate(PROGRAM).read_bytes(), PROGRAM.checksum) == GENOME
    assert not trace.exists()


@pytest.mark.parametrize("text", [b"seeds = [7, [8, 0.003]]", b"[7, [f(), 0.002]]", b"[7,", b"\0"])
def test_any_other_text_holds_no_genome(text):
    assert genome_in(text, PROGRAM.checksum) is None


@pytest.mark.parametrize("name", agents())
def test_each_checksum_is_that_of_the_published_file(name):
    shared_file("golden/agents/trained")
    assert locate(agents()[name], shared_file("golden")).is_file()


@pytest.fixture
def acrobot(monkeypatch):
    """The zoo's Acrobot agent, which needs its statistics, for fewer steps than the zoo played."""
    agent = agents()["replay/ppo-acrobot"]
    protocol = agent.row.protocol.model_copy(update={"steps": 3000})
    agent = agent.model_copy(update={"row": replace(agent.row, protocol=protocol)})
    monkeypatch.setitem(agents(), agent.name, agent)
    return agent


def test_a_published_agent_is_downloaded_played_and_judged(acrobot, server, verify):
    served = server.root / acrobot.origin / "trained_agents"
    shutil.copytree(shared_file("golden/agents/trained/ppo2"), served / "ppo2")
    code, (result,) = verify(acrobot.name)
    assert (code, result["published_score"], len(server.asked)) == (0, -85.137, 2)
    assert result["score"] == pytest.approx(-85, abs=15)


def test_a_published_file_is_known_by_its_checksum(acrobot, verify, refusal, tmp_path):
    original = shared_file("golden/agents/trained/ppo2/Acrobot-v1.pkl")
    copy = shutil.copy(original, tmp_path / "renamed.pkl")
    assert "needs its published statistics" in refusal("verify", copy)
    shutil.copytree(original.with_suffix(""), tmp_path / "renamed")
    code, (result,) = verify(copy)
    assert (code, result["name"]) == (0, acrobot.name)


@pytest.mark.parametrize(
    ("path", "score", "sample"),
    [
        ("ppo2/LunarLander-v2.pkl", 99.7, True),
        ("a2c/BipedalWalkerHardcore-v2.pkl", 102.8, True),
        ("ddpg/BipedalWalker-v2.pkl", 94.2, False),
        ("dqn/Acrobot-v1.pkl", -88.1, False),
        ("a3c/80000000_finish.h5", 417.8, True),
    ],
)
def test_an_agents_file_finds_its_score_and_its_kind_of_actions(path, score, sample):
    agent = replays.agent_in(shared_file(f"golden/agents/trained/{path}"))
    assert (round(agent.row.score, 1), agent.row.protocol.sample) == (score, sample)


def test_the_zoos_other_agents_are_known_by_their_place_in_a_clone(tmp_path):
    files = ["trained_agents/ppo2/MountainCar-v0.pkl", "logs/ppo2/MountainCar-v0.pkl"]
    put(tmp_path, dict.fromkeys(files, b"weights"))
    in_the_clone, elsewhere = (replays.agent_in(tmp_path / file) for file in files)
    assert (in_the_clone.row.score, elsewhere) == (-143.501, None)


@pytest.mark.parametrize(("last", "verdict"), [(3340, "pass"), (3330, "fail"), (3350, "fail")])
def test_our_own_recording_must_be_met_exactly_and_says_whose_it_is(monkeypatch, last, verdict):
    policy = SimpleNamespace(spec=SimpleNamespace(env=EnvConfig(id="frostbite")))
    monkeypatch.setattr(playing, "play", lambda *_, label: [3320] * 29 + [last])
    result = replays.replay(agents()["replay/ga-frostbite"], policy, 0.2, progress=False)
    assert (result.verdict, "our own recording" in heading(result)) == (verdict, True)


@pytest.mark.regression
def test_the_zoos_lunar_lander_is_judged_by_its_score(verify):
    code, (result,) = verify(shared_file("golden/agents/trained/ppo2/LunarLander-v2.pkl"))
    assert (code, result["published_score"]) == (0, 99.676)
