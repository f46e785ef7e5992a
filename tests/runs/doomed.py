"""Runs a command line that sends itself SIGKILL at a chosen moment.

Usage: doomed.py MOMENT NUMBER SECONDS ARGUMENT...
  step    SECONDS after this process begins its NUMBER-th iteration
  write   half-way through writing its NUMBER-th file
  rename  just after that file has taken its place
"""

import itertools
import os
import signal
import sys
import threading
from pathlib import Path

from rlrepro.cli import main
from rlrepro.runs import runner

moment, number, seconds, *arguments = sys.argv[1:]
turns = itertools.count(1)
replace, step = Path.replace, runner._Session._step


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def doomed_replace(partial, target):
    if next(turns) != int(number):
        return replace(partial, target)
    if moment == "write":
        os.truncate(partial, partial.stat().st_size // 2)
    else:
        replace(partial, target)
    die()


def doomed_step(session):
    if next(turns) == int(number):
        threading.Timer(float(seconds), die).start()
    step(session)


if moment == "step":
    runner._Session._step = doomed_step
else:
    Path.replace = doomed_replace
runner.CHECKPOINT_SECONDS = runner.WORK_PER_CHECKPOINT = 0
sys.exit(main.run(arguments))
