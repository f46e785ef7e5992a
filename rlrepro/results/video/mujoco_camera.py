"""Pictures of a MuJoCo environment, with or without a display."""

import os
import subprocess
import sys
from functools import cache
from typing import Any

import numpy as np

from rlrepro.errors import RunError

PROBE_SECONDS = 60
SHADOW_PIXELS = 1024
FLOOR_GROWTH = 4
LEAST_DISTANCE = 4.0  # metres: room for a jump

# PyOpenGL fixes its platform on import, and a broken driver can abort the process. So each
# candidate is tried in a process of its own.
_PROBE = """
import gymnasium
env = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=16, height=16)
env.reset()
env.render()
env.close()
"""


class MujocoCamera:
    """Keeps a walker in the picture, which Gymnasium's off-screen camera lets it leave."""

    def __init__(self, env: Any) -> None:
        import mujoco

        _choose_platform()
        self._env, self._renderer = env, env.unwrapped.mujoco_renderer
        model = self._renderer.model
        # These two take most of the time where a CPU draws.
        model.vis.quality.shadowsize = SHADOW_PIXELS
        model.mat_reflectance[:] = 0

        # The models of walkers mount a camera of this name on the torso.
        mounted = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
        is_free = self._renderer.camera_id == -1
        self._walker = model.cam_bodyid[mounted] if mounted >= 0 and is_free else None
        if self._walker is not None:
            # A plane is endless to the physics, but good walkers outrun the part that is drawn.
            floors = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
            model.geom_size[floors, :2] *= FLOOR_GROWTH
            materials = model.geom_matid[floors]
            model.mat_texrepeat[materials[materials >= 0]] *= FLOOR_GROWTH

    def render(self) -> np.ndarray:
        is_first = self._renderer.viewer is None
        if is_first:
            self._env.render()  # makes the viewer
        # Each environment has a context of its own, and another may have drawn since.
        self._renderer.viewer.make_context_current()
        if self._walker is not None:
            self._follow(is_first)
        return self._env.render()

    def _follow(self, is_first: bool) -> None:
        model, data, camera = self._renderer.model, self._renderer.data, self._renderer.viewer.cam
        centre = data.subtree_com[self._walker]
        camera.lookat[:2] = centre[:2]
        if is_first:  # following the height as well would shake the picture
            camera.lookat[2], camera.distance = centre[2], max(camera.distance, LEAST_DISTANCE)
        # Shadows fall only near a light.
        fixed = model.light_bodyid == 0
        data.light_xpos[fixed, :2] = model.light_pos[fixed, :2] + centre[:2]


def _choose_platform() -> None:
    """Sets MUJOCO_GL, unless the user has."""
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
