"""Finds the command, and turns each way of failing into one line and an exit code."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

import rlrepro
from rlrepro import streams
from rlrepro.errors import InputError, RunError, suggest

# Kept here so that --help imports no command.
COMMANDS = {
    "list": "List the shipped configs.",
    "show": "Print a config's resolved settings.",
    "train": "Train a config into a new run folder.",
    "resume": "Go on with a run.",
    "evaluate": "Score a snapshot.",
    "viz": "Record or watch a snapshot playing.",
    "verify": "Say whether results agree with the published scores.",
    "reproduce": "Train again, and say whether every bit is the same.",
    "trace": "Find where your own implementation's update differs from ours.",
    "report": "Write runs' curves and verdicts as a page, a figure or a table.",
    "inspect": "Explore a run's populations on one page.",
    "export": "Write a policy as a tf-keras model and a SavedModel.",
    "sweep": "Search over a config's settings.",
    "doctor": "Check the installation.",
}
FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise InputError(f"no command '{cmd_name}'; {suggest(cmd_name, COMMANDS)}")
        return import_module(f"rlrepro.cli.{cmd_name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from rlrepro.system import signals, user_code

        try:
            with signals.handled(), user_code.trusting(()):
                return super().invoke(ctx)
        except signals.STOPS as stop:
            # Caught here, since click would drop the advice that it carries.
            advice = " ".join(getattr(stop, "__notes__", ()))
            streams.say(f"\nInterrupted. {advice}".rstrip())
            ctx.exit(getattr(stop, "code", INTERRUPTED))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(rlrepro.__version__, prog_name="rlrepro")
def cli() -> None:
    """Rerun classic deep RL papers, and check the results against their published scores."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(f"note: {record.getMessage()}", file=sys.stderr)


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit code of one command line."""
    logger, notices = logging.getLogger("rlrepro"), _Notices()
    logger.addHandler(notices)
    logger.propagate = False  # TensorFlow gives the root logger a handler of its own
    try:
        return cli.main(arguments, prog_name="rlrepro", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "rlrepro"
        return _report(f"{error.format_message()} See `{command} --help`.", BAD_INPUT)
    except click.Abort:
        return INTERRUPTED
    except InputError as error:
        return _report(str(error), BAD_INPUT)
    except (RunError, OSError) as error:
        return _report(str(error), FAILED)
    except MemoryError as error:
        return _report(f"out of memory; lower the sizes in the config. {error}".rstrip(), FAILED)
    finally:
        logger.removeHandler(notices)
        logger.propagate = True


def _report(message: str, code: int) -> int:
    if os.environ.get("RLREPRO_TRACEBACK"):
        logging.getLogger().exception(message)
    click.echo("error: " + " ".join(message.splitlines()), err=True)
    return code


def main() -> NoReturn:
    streams.forgive_stderr()
    streams.reserve_stdout()
    code = run()
    sys.stdout = sys.stderr  # for what a user's module prints as it is unloaded
    sys.exit(code)
