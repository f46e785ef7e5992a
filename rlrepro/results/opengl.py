"""Finds a way for MuJoCo to draw, with or without a display."""

import os
import subprocess
import sys
from functools import cache

from rlrepro.errors import RunError

PROBE_SECONDS = 60

# PyOpenGL fixes its platform on import, and a broken driver can abort the process. So each
# candidate is tried in a process of its own.
_PROBE = """
import gymnasium
env = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=16, height=16)
env.reset()
env.render()
env.close()
"""


def choose_mujoco_platform() -> None:
    """Sets MUJOCO_GL, unless the user has. Call it before the first picture is drawn."""
    chosen = os.environ.get("MUJOCO_GL")
    if chosen:
        if not _works(chosen):
            raise RunError(f"MuJoCo cannot render with MUJOCO_GL={chosen}; unset it to try others")
        return
    candidates = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("glfw",)
    working = next(filter(_works, candidates), None)
    if working is None:
        raise RunError(
            "MuJoCo cannot render here; install EGL or OSMesa "
            "(on Debian or Ubuntu: apt install libegl1 libgl1-mesa-dri)"
        )
    os.environ["MUJOCO_GL"] = working


@cache
def _works(platform: str) -> bool:
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env=os.environ | {"MUJOCO_GL": platform},
            capture_output=True,
            timeout=PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0
