"""Published agents: found or downloaded, checked, played, and judged by their own scores."""

import ast
import json
import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any

from rlrepro.core.policy import Policy
from rlrepro.errors import InputError, RunError
from rlrepro.files import cache_root, writable_cache
from rlrepro.gym_tf import ids, registry
from rlrepro.results.verify import playing
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.rule import Sample, judge
from rlrepro.results.verify.sources import Protocol, Row, all_rows, score_text, shipped_document
from rlrepro.runs.loading import load_policy
from rlrepro.schema import Settings

HOST = "https://raw.githubusercontent.com"
MAX_BYTES = 4_000_000  # the largest published file has 0.7 MB
TIMEOUT_SECONDS = 30
WITHOUT_A_SOURCE = Protocol(episodes=30)
_ZOO_FOLDERS = {"ppo2": "PPO", "a2c": "A2C", "ddpg": "DDPG", "dqn": "DQN"}


class Agent(Settings):
    name: str
    origin: str = "araffin/rl-baselines-zoo/ff84f398a1fae65e18819490bb4e41a201322759"
    path: PurePosixPath
    checksum: str  # SHA-256 of the file, or of a genome's list as JSON
    statistics: str | None = None  # SHA-256 of `obs_rms.pkl`, in a folder named like the file
    row: Row
    exact: bool = False  # its episodes hold no chance, so the score must be equal
    needs_an_extra: bool = False  # so `replay` for all leaves it out
    note: str = ""

    @property
    def is_genome(self) -> bool:
        """A genome is published as a list literal inside a Python program."""
        return self.path.suffix == ".py"

    def is_in(self, file: Path) -> bool:
        if self.is_genome:
            return genome_in(_content(file), self.checksum) is not None
        return sha256(_content(file)).hexdigest() == self.checksum

    def is_complete_at(self, file: Path) -> bool:
        statistics = sha256(_content(_statistics_of(file))).hexdigest()
        return self.is_in(file) and self.statistics in (None, statistics)


@cache
def agents() -> dict[str, Agent]:
    """By the target that names each."""
    entries = {f"replay/{name}": x for name, x in shipped_document("agents.toml").items()}
    return {
        name: Agent(**{"name": name, "row": _zoo_row(Path(entry["path"]))} | entry)
        for name, entry in entries.items()
    }


def locate(agent: Agent, folder: Path | None = None) -> Path:
    """A checked copy: from anywhere under `folder`, from the cache, or else downloaded to it."""
    relative = Path("weights", agent.checksum[:16], agent.path.name)
    patterns = [agent.path.name] + ["*frostbite*.json"] * agent.is_genome
    given = [file for pattern in patterns if folder for file in sorted(folder.rglob(pattern))]
    if found := next(filter(agent.is_complete_at, [*given, cache_root() / relative]), None):
        return found
    target = writable_cache(str(relative.parent)) / agent.path.name
    target.unlink(missing_ok=True)
    _download(agent.origin, agent.path, None if agent.is_genome else agent.checksum, target)
    if agent.statistics:
        path = PurePosixPath(_statistics_of(Path(agent.path)))
        _download(agent.origin, path, agent.statistics, _statistics_of(target))
    if not agent.is_in(target):
        raise RunError(f"{agent.path} no longer holds the genome; name a copy with --weights")
    return target


def agent_in(file: Path) -> Agent | None:
    """Known by its checksum, whatever it is called, or else by its place in a clone of the zoo."""
    if agent := next((agent for agent in agents().values() if agent.is_in(file)), None):
        if not agent.is_complete_at(file):
            raise InputError(
                f"{file}: this agent needs its published statistics in {_statistics_of(file)}; "
                "copy that folder too"
            )
        return agent
    if (row := _zoo_row(file.absolute())) is None:
        return None
    path = PurePosixPath(*file.absolute().parts[-2:])
    note = "taken for the zoo's agent by its path; we have no checksum of it"
    return Agent(name=str(path), path=path, checksum="", row=row, note=note)


def load_agent(agent: Agent, file: Path, env: str | None = None) -> Policy:
    env = env or ids.resolve(agent.row.environment)
    if not agent.is_genome:
        return load_policy(file, env)
    genome = {"model": "LargeModel", "seeds": genome_in(file.read_bytes(), agent.checksum)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "genome.json")
        path.write_text(json.dumps(genome))
        return load_policy(path, env)


def replay(agent: Agent, policy: Policy, margin: float, progress: bool) -> Result:
    """Episodes take the place of seeds."""
    row, env = agent.row, policy.spec.env
    result, returns = _played(agent.name, policy, row.protocol, progress)
    result = result.beside(row).noting(agent.note, *ids.departures(row.environment))
    is_changed = registry.customisation(env) or env.unlike_the_papers()
    if is_changed or env.id != ids.resolve(row.environment):
        return replace(result, reason=f"another environment: the score is for {row.environment}")
    if agent.exact:
        recorded = f"our own recording's {score_text(row.score)}"
        if round(fmean(returns), 1) == row.score:
            return replace(result, verdict="pass", reason=f"it equals {recorded}")
        return replace(result, verdict="fail", reason=f"it must equal {recorded}")
    floor = playing.random_play(env).score
    if row.score <= floor:
        return replace(result, reason="the published score is no better than random play")
    episodes = len(returns) if row.protocol.steps else row.protocol.runs
    sample = Sample("mean return", returns, [row.score], floor, episodes)
    return result.judged(judge([sample], margin), floor, margin)


def replay_unknown(name: str, policy: Policy, progress: bool) -> Result:
    reason = "not one of the published agents, so its budget is unknown; name a run folder instead"
    return replace(_played(name, policy, WITHOUT_A_SOURCE, progress)[0], reason=reason)


def genome_in(source: bytes, checksum: str) -> list[Any] | None:
    """The list literal with this checksum, in Python or JSON text. The text is never run."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.List):
            with suppress(ValueError, TypeError):
                text = json.dumps(ast.literal_eval(node))
                if sha256(text.encode()).hexdigest() == checksum:
                    return json.loads(text)
    return None


def _played(
    name: str, policy: Policy, protocol: Protocol, progress: bool
) -> tuple[Result, list[float]]:
    returns = playing.play(policy, protocol, label=name if progress else None)
    result = Result(
        name=name,
        env=policy.spec.env.id,
        score=fmean(returns),
        statistic="mean",
        measured=f"the raw returns of {len(returns):,} episodes, with {protocol.actions} actions",
    )
    return result, returns


def _zoo_row(file: Path) -> Row | None:
    if file.parent.parent.name != "trained_agents":
        return None
    wanted = ("zoo", _ZOO_FOLDERS.get(file.parent.name), file.stem)
    return next((r for r in all_rows() if (r.source, r.algorithm, r.environment) == wanted), None)


def _download(origin: str, path: PurePosixPath, checksum: str | None, target: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    address, downloader = f"{HOST}/{origin}/{path}", pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    remedy = "put a copy in a folder and name that with --weights"
    try:
        pooch.retrieve(address, checksum, target.name, target.parent, downloader=downloader)
    except OSError as error:
        raise RunError(f"cannot download {address}: {error}; {remedy}") from error
    except ValueError as error:
        raise RunError(f"{address} lacks the published checksum {checksum}; {remedy}") from error


def _statistics_of(file: Path) -> Path:
    return file.with_suffix("") / "obs_rms.pkl"


def _content(file: Path) -> bytes:
    """Empty for whatever cannot be a published file."""
    return file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_BYTES else b""
