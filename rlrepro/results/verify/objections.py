"""Why runs cannot be held against a reference. Each function gives the reason, or None."""

from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.differences import shipped_for
from rlrepro.results.verify.evidence import Group
from rlrepro.results.verify.playing import random_play
from rlrepro.results.verify.sources import (
    RandomPlay,
    Reference,
    Row,
    budget_text,
    curve_for,
    facts,
    row_for,
)
from rlrepro.runs.config.experiment import Experiment

BUDGET_TOLERANCE = 0.01
LOG_TOLERANCE = 0.05  # a log lacks unfinished episodes, and may count the frames of resets
# A run stops only between iterations, so its last one may pass the budget by this share of it.
OVERSHOOT = 0.15
SHARE_OF_THE_RISE = 0.02


def objection_to_plan(experiment: Experiment) -> str | None:
    """Whatever its runs do."""
    wanted, env = experiment.published, experiment.env
    if wanted is None:
        return "the config has no [published] table; compare it with other runs by --against"
    row, curve = row_for(experiment), curve_for(experiment)
    if customisation := registry.customisation(env) or env.unlike_the_papers():
        return f"another environment: {customisation}"
    if row is None and curve is None:
        return f"another environment: {wanted.source} has no {wanted.algorithm} score for {env.id}"
    if row and not curve and row.objection:
        return row.objection
    shipped = shipped_for(experiment)
    their_env = shipped.env if shipped else EnvConfig(id=env.id)
    if env.max_episode_steps != their_env.max_episode_steps:
        ours, theirs = (registry.describe(one).max_episode_steps for one in (env, their_env))
        if ours != theirs:
            return f"another environment: episodes end after {ours} steps, not {theirs}"
    if experiment.settings.input_files():
        return "the run started from trained weights, whose budget is not counted"
    return None


def foreseen_objection(planned: Group, baseline: Group | None) -> str | None:
    """What can be said before the training, which may take days."""
    if baseline:
        return objection_to_environment(planned, baseline)
    experiment = planned.experiment
    assert experiment
    if objection := objection_to_plan(experiment):
        return objection
    row, curve = row_for(experiment), curve_for(experiment)
    steps, iterations = experiment.steps or 0, experiment.iterations or 0
    if curve and (reach := iterations if curve.unit == "generations" else steps):
        return objection_to_point(curve, curve.judged_step(reach), random_play(experiment.env))
    if row and not curve and row.spent(steps, iterations):
        return _objection_to_budget(row, steps, iterations)
    return None


def objection_to_environment(group: Group, baseline: Group) -> str | None:
    """A log may not name its environment."""
    sides, versions = (group, baseline), facts().versions
    ours, theirs = (side.version or side.env for side in sides)
    tasks = {versions.same.get(side.env, side.env) for side in sides}
    if ours and theirs and ours != theirs:
        reward_changed = (ours in versions.changed) != (theirs in versions.changed)
        if len(tasks) > 1 or reward_changed:
            return f"another environment: ours is {ours}, and the baseline ran on {theirs}"
    if group.env_config and baseline.env_config:
        own, other = group.env_config.unlike_the_papers(), baseline.env_config.unlike_the_papers()
        if own != other:
            usual = "it is played as in the papers"
            return f"another environment: here {own or usual}, and in the baseline {other or usual}"
    return None


def objection_to_final(group: Group, row: Row | None) -> str | None:
    if row is None or row.objection:
        return row.objection if row else "no final score is published"
    for run in sorted((seed.run for seed in group.seeds), key=lambda run: run.steps):
        budget = run.steps, run.iterations, run.last_iteration_steps
        if objection := _objection_to_budget(row, *budget, of_log=group.from_logs):
            return objection
    return None


def objection_to_point(reference: Reference, steps: int, floor: RandomPlay) -> str | None:
    """With the budget that would tell, where the curve can judge nothing yet."""
    curve, least = reference.curve, least_telling_score(reference, floor)
    unit = "generations" if reference.unit == "generations" else "steps"
    if steps > (1 + LOG_TOLERANCE) * curve.end:
        ours, end = (budget_text(reference.in_unit(x), reference.unit) for x in (steps, curve.end))
        return f"a long run: {ours}, and the published curve ends at {end}"
    if steps >= curve.steps[0] and curve.at(steps) > least:
        return None
    telling = curve.steps[(curve.steps > steps) & (curve.scores > least)]
    if not len(telling):
        return "the published curve stays close to random play from here on, so no run can fail"
    problem = "has no point yet" if steps < curve.steps[0] else "has not yet left random play"
    return (
        f"a short run: at {budget_text(steps, unit)} the published curve {problem}; "
        f"{min(int(telling[0]) + reference.lookahead, curve.end):,} {unit} would tell"
    )


def least_telling_score(reference: Reference, floor: RandomPlay) -> float:
    """Above it a curve has left random play: by a random episode's spread, and by its own scale."""
    rise = reference.curve.scores.max() - floor.score
    return floor.score + max(floor.deviation, SHARE_OF_THE_RISE * rise)


def other_cartridge(group: Group, source: str) -> str | None:
    """A log does not name its cartridge, and is taken to have played today's."""
    if (game := group.env) not in games.GAMES:
        return None
    todays, theirs = games.rom_checksum(game), facts().sources[source].cartridges
    for seed in group.seeds:
        played = (seed.platform.get("versions") or {}).get(f"rom-{game}") or todays
        if theirs == "today's" and played != todays:
            return f"the source played today's cartridge of {game}, and these runs another"
        if theirs == "the papers'" and not games.is_papers_cartridge(game, played):
            return f"the source played another cartridge of {game} (`env.roms` takes the old ones)"
    return None


def version_notes(group: Group, theirs: str) -> list[str]:
    """How the environment that the source named differs from the one that ran."""
    ours = group.version or group.env
    if group.env in games.GAMES or ids.find(theirs) == ours:
        return [] if group.from_logs and group.env in games.GAMES else ids.departures(theirs)
    return [f"ours is {ours}, and the reference's is {theirs}"] * (ours != theirs)


def _objection_to_budget(
    row: Row, steps: int, iterations: int, last_iteration_steps: int = 0, *, of_log: bool = False
) -> str | None:
    assert row.budget is not None
    tolerance = LOG_TOLERANCE if of_log else BUDGET_TOLERANCE
    spent = row.spent(steps, iterations) or 0
    earlier = row.spent(steps - last_iteration_steps, iterations - 1) or 0
    budgets = f"{budget_text(spent, row.budget_unit)} against the source's {row.budget_text}"
    if spent < (1 - tolerance) * row.budget:
        return f"a short run: {budgets}"
    if earlier > (1 + tolerance) * row.budget or spent > (1 + OVERSHOOT) * row.budget:
        return f"a long run: {budgets}"
    return None
