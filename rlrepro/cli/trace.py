"""`rlrepro trace`."""

from typing import Any

import click

from rlrepro.cli import options
from rlrepro.files import user_path
from rlrepro.results.trace.comparison import compare_traces
from rlrepro.results.trace.layout import LAYERS, About, meaning, stage_of

DIFFERS = 1


@click.command()
@click.argument("config", required=False)
@click.option("--out", metavar="FILE", help="The .npz file to write.")
@click.option(
    "--compare",
    nargs=2,
    metavar="TRACE YOURS",
    help="Name the first of your arrays that differs. Exit code 0 if none does, and else 1.",
)
@options.together(options.algo, options.env, options.seed, options.overrides)
@options.trust
@options.as_json
def command(
    config: str | None,
    out: str | None,
    compare: tuple[str, str] | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Write one update of CONFIG as NumPy arrays, or compare your own arrays with those.

    \b
        rlrepro trace ppo/mujoco --out ref.npz
        rlrepro trace --compare ref.npz mine.npz
    """
    if compare:
        if config or out or any(value not in (None, {}) for value in flags.values()):
            raise click.UsageError("--compare takes two files, and neither a config nor its flags.")
        comparison = compare_traces(*compare)
        if as_json:
            options.print_json(comparison)
        else:
            click.echo(comparison)
        return 0 if comparison.agrees else DIFFERS
    if not (config and out):
        raise click.UsageError("Give CONFIG and --out FILE, or --compare TRACE YOURS.")

    from rlrepro.results.trace.reference import trace

    with options.stdout_kept_clean():
        arrays = trace(config, out, **flags)
    about = About.model_validate_json(str(arrays["about"]))
    inputs = {name: arrays[name].shape for name in about.inputs}
    if as_json:
        options.print_json({"out": out, "inputs": inputs, "results": about.results})
        return 0
    click.echo(f"Wrote {out}, {user_path(out).stat().st_size / 1000:,.0f} kB.")
    page = click.HelpFormatter(width=100)
    for title, shapes in ("Inputs", inputs), ("Results, in order", about.results):
        with page.section(title):
            page.write_dl(_by_stage(shapes), col_max=34)
    # Every other network in the file has the variables of one of these.
    networks = "weights/", "actor_weights/", "critic_weights/"
    if variables := [
        f"{name} {list(inputs[name])}" for name in inputs if name.startswith(networks)
    ]:
        with page.section("Variables"):
            page.write_text(f"{LAYERS}\n\n\b\n" + "\n".join(variables))
    click.echo(f"\n{page.getvalue()}", nl=False)
    return 0


def _by_stage(shapes: dict[str, tuple[int, ...]]) -> list[tuple[str, str]]:
    rows = {}
    for name, shape in shapes.items():
        label = f"{stage_of(name)}/*" if "/" in name else f"{name} {list(shape) or ''}"
        rows[label.strip()] = meaning(name)
    return list(rows.items())
