"""Why an experiment, or its budget, cannot be held against a published result."""

from collections.abc import Sequence

from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.differences import shipped_for
from rlrepro.results.verify.evidence.group import Group, Seed
from rlrepro.results.verify.protocols import objection_to
from rlrepro.results.verify.published import Row, budget_text, row_for
from rlrepro.results.verify.published_curves import curve_for, objection_to_point
from rlrepro.results.verify.random_play import random_play
from rlrepro.runs.config.experiment import Experiment

BUDGET_TOLERANCE = 0.01
LOG_TOLERANCE = 0.05  # a log lacks unfinished episodes, and may count the frames of resets
# A run stops only between iterations, so its last one may pass the budget by this share of it.
OVERSHOOT = 0.15


def objection_to_plan(experiment: Experiment) -> str | None:
    """Why the experiment cannot be judged, whatever its runs do."""
    wanted, env = experiment.published, experiment.env
    if wanted is None:
        return "the config has no [published] table; compare it with other runs by --against"
    row, curve = row_for(experiment), curve_for(experiment)
    if customisation := registry.customisation(env):
        return f"another environment: {customisation}"
    if row is None and curve is None:
        return f"another environment: {wanted.source} has no {wanted.algorithm} score for {env.id}"
    if row and not curve and (objection := objection_to(row)):
        return objection
    shipped = shipped_for(experiment)
    their_env = shipped.env if shipped else EnvConfig(id=env.id)
    if env.max_episode_steps != their_env.max_episode_steps:
        ours, theirs = (registry.describe(one).max_episode_steps for one in (env, their_env))
        # Runs from before a shipped config set a limit have the environment's own.
        if ours != theirs and env.max_episode_steps is not None:
            return f"another environment: episodes end after {ours} steps, not {theirs}"
    if experiment.settings.input_files():
        return "the run started from trained weights, whose budget is not counted"
    return None


def foreseen_objection(experiment: Experiment, baseline: Group | None) -> str | None:
    """What can be said before the training, which may take days."""
    if baseline:
        return objection_to_environment(experiment.env.id, baseline)
    if objection := objection_to_plan(experiment):
        return objection
    row, curve = row_for(experiment), curve_for(experiment)
    steps, iterations = experiment.steps or 0, experiment.iterations or 0
    if curve:
        floor = random_play(experiment.env)
        return objection_to_point(curve, curve.judged_step(steps), floor) if steps else None
    return (
        objection_to_budget(row, steps, iterations)
        if row and row.spent(steps, iterations)
        else None
    )


def objection_to_environment(env: str, baseline: Group) -> str | None:
    """A log may not name its environment."""
    if env and baseline.env and env != baseline.env:
        return f"another environment: the baseline ran on {baseline.env}"
    return None


def objection_to_seeds(seeds: Sequence[Seed]) -> str | None:
    return "; ".join(f"{seed.label}: {seed.objection}" for seed in seeds if seed.objection) or None


def objection_to_budget(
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
