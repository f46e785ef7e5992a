"""`rlrepro verify`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from rlrepro.cli import options
from rlrepro.errors import InputError, RunError
from rlrepro.results.report.tables import objective_cells
from rlrepro.results.verify import presentation, rule, suites, training
from rlrepro.results.verify.result import Result
from rlrepro.results.verify.sources import budget_text
from rlrepro.results.verify.verification import Targets, Verification, verify
from rlrepro.runs.estimate import duration_text
from rlrepro.runs.resources import Resources

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3, "not-comparable": 3}
COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow", "not-comparable": "yellow"}

evidence_options = options.together(
    click.option("--as", "as_config", metavar="CONFIG", help="The config that logs reproduce."),
    click.option("--tag", metavar="NAME", help="The TensorBoard tag or CSV column of the returns."),
    click.option("--step-column", metavar="NAME", help="The tag or column of the steps."),
    click.option(
        "--log-unit",
        type=click.Choice(["steps", "frames"]),
        help="What Atari logs count; by default their episodes' lengths tell.",
    ),
    click.option(
        "--against",
        metavar="PATH",
        multiple=True,
        help="Compare with these runs, logs or saved baseline instead; may be repeated.",
    ),
    click.option(
        "--margin", type=float, help=f"The share that may be lost; {rule.MARGIN} by default."
    ),
)


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--seeds", type=options.COUNT, help="Train exactly so many seeds of each config.")
@click.option(
    "--max-seeds",
    type=options.COUNT,
    help=f"Add seeds until the verdict is settled, up to so many; {rule.DEFAULT_MAX_SEEDS} by "
    f"default, and {rule.FEWEST_SEEDS} for a suite.",
)
@click.option(
    "--out", metavar="DIR", help=f"Where runs are kept; {training.DEFAULT_OUT} by default."
)
@options.experiment
@evidence_options
@click.option("--save-baseline", metavar="FILE", help="Keep the curves in one small JSON file.")
@click.option("--list", "only_list", is_flag=True, help="List the runs, with a time estimate.")
@click.option("--shard", metavar="I/N", help="Only train share I of N, for a job array.")
@click.option("--weights", metavar="DIR", help="Look here for published agents before downloading.")
@click.option("--junit", metavar="FILE", help="Also write JUnit XML.")
@options.resources
@options.trust
@options.as_json
def command(
    targets: tuple[str, ...], only_list: bool, shard: str | None, as_json: bool, **flags: Any
) -> None:
    """Say whether each TARGET agrees with its published result, or with a baseline.

    \b
    A TARGET is one of these:
      a config, which is trained; with --steps it is judged by the published curve
      a suite of configs: suite/ga-atari, suite/ppo-atari, suite/ppo-mujoco,
        suite/ppo-objectives, suite/a3c-atari or suite/ddpg-mujoco
      a folder of runs, or a saved baseline
      another program's log, a file or folder for each seed, with --as or --against
      a published agent such as replay/ga-frostbite or its file, or `replay` for all

    Exits with 0 if all pass, 1 if any fails, and otherwise 3: inconclusive, or not comparable.
    """
    remedy = options.if_stopped("The same command goes on from the last checkpoints.")
    if only_list or shard is not None:
        with remedy, options.stdout_kept_clean():
            runs = _runs_without_a_verdict(targets, only_list, shard, flags)
        _print_runs(runs, as_json)
        return
    with remedy, options.stdout_kept_clean():
        verification = verify(targets, **flags)
    if flags["save_baseline"]:
        click.echo(f"saved the baseline {flags['save_baseline']}", err=True)
    if as_json:
        options.print_json(verification)
    else:
        _print_verdicts(verification, as_table=any(name in suites.SUITES for name in targets))
    only_saved = flags["save_baseline"] and not flags["against"]
    if not (only_saved and verification.verdict == "not-comparable"):
        click.get_current_context().exit(EXIT_CODES[verification.verdict])


def _runs_without_a_verdict(
    targets: Sequence[str], only_list: bool, shard: str | None, flags: dict[str, Any]
) -> list[training.ListedRun]:
    named, flag = Targets.sorted_by_kind(targets), "--list" if only_list else "--shard"
    if named.agents or named.weight_files or named.evidence:
        raise InputError(f"{flag} applies to configs and suites alone; drop the other targets")
    if flags["junit"] or flags["save_baseline"]:
        raise InputError(f"{flag} gives no verdict to write; drop --junit and --save-baseline")
    changes = {
        key: flags[key] for key in ("algo", "env", "seed", "overrides", "steps", "iterations")
    }
    seeds = named.looks(flags["seeds"], flags["max_seeds"])[0]
    plans = training.plan(named.experiments(changes), flags["out"], flags["device"])
    trials = [trial for one in plans for trial in one.trials(seeds)]
    own = trials if shard is None else training.shard_of(trials, shard)
    resources = Resources(
        flags["workers"], flags["device"], flags["ray"], True, flags["strict_pins"]
    )
    if only_list:
        return training.listing(own, Resources(flags["workers"], flags["device"]))
    training.train(own, resources, score=not flags["against"])
    failures = {trial.folder.path: trial.folder.failure() for trial in own}
    if broken := [f"{path}: {failure.reason}" for path, failure in failures.items() if failure]:
        raise RunError("; ".join(broken))
    return training.listing(own)


def _print_runs(runs: Sequence[training.ListedRun], as_json: bool) -> None:
    seconds = sum(run.seconds_left or 0 for run in runs)
    if as_json:
        options.print_json({"runs": [asdict(run) for run in runs], "seconds_left": seconds})
        return
    rows = (
        [
            *(run.name, run.env, str(run.seed), budget_text(run.steps, "steps")),
            "finished" if run.finished else f"about {duration_text(run.seconds_left or 0)}",
        ]
        for run in runs
    )
    click.echo(presentation.markdown_table(("Run", "Environment", "Seed", "Budget", "Left"), rows))
    click.echo(f"\n{sum(run.finished for run in runs)} of {len(runs)} runs are finished.")
    if seconds:
        click.echo(
            f"The rest take about {duration_text(seconds)} in turn on this machine, "
            "at the speed of each config's first environment."
        )


def _print_verdicts(verification: Verification, as_table: bool) -> None:
    def verdict(result: Result) -> str:
        text = presentation.verdict_text(result).upper()
        return click.style(text, COLOURS[result.verdict], bold=True)

    results = verification.results
    if as_table:
        blocks = [
            presentation.markdown_table(presentation.COLUMNS, map(presentation.cells, results))
        ]
        others = [f"{verdict(r)} {presentation.heading(r)}" for r in results if r.verdict != "pass"]
        remarks = [f"changed: {change}" for result in results for change in result.changes]
        remarks += [f"note: {note}" for result in results for note in result.notes]
        blocks += ["\n".join(others), "\n".join(dict.fromkeys(remarks))]
    else:
        blocks = [f"{verdict(result)} {presentation.as_text(result)}" for result in results]
    blocks += [aggregate.describe() for aggregate in verification.aggregates]
    if verification.objectives:
        header, *rows = objective_cells(verification.objectives)
        blocks.append(presentation.markdown_table(header, rows))
    click.echo("\n\n".join(filter(None, blocks)))
