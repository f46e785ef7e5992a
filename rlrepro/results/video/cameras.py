"""Pictures of an environment: what its `render()` returns, MuJoCo's camera, and the hard maze."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.envs.maze import GOAL, RADIUS, START, WALLS, Maze
from rlrepro.results.video.drawing import ACCENT, BAR, CARD, FAINT, TEXT, font
from rlrepro.system.failures import describe_exception

MAX_SIDE = 4096  # pixels
_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA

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

MAZE_EXTENT = 208  # of the square that holds the walls, in the maze's units
MAZE_LEFT = -5
OVERSAMPLING = 2  # Pillow draws no smooth lines
GOAL_COLOUR = "#ff8fa3"
RAY_COLOUR = "#66738c"


class FrameReader:
    """Takes [height, width] or [height, width, channels], as bytes or as floats from 0 to 1."""

    def __init__(self, render: Callable[[], Any], env_id: str) -> None:
        self._render, self._env_id = render, env_id
        # Floats may also run to 255. A dark frame cannot tell, so the film so far decides.
        self._brightest = 0.0

    def read(self) -> Image.Image:
        frame = self._rendered()
        if frame.dtype.kind in "fb":
            frame = np.nan_to_num(frame.astype(np.float32))
            self._brightest = max(self._brightest, float(frame.max()))
            # Shading often overshoots 1 a little.
            frame = np.rint(frame * 255 if self._brightest < 2 else frame)
        if frame.dtype != np.uint8:
            frame = frame.clip(0, 255).astype(np.uint8)
        return Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame).convert("RGB")

    def _rendered(self) -> np.ndarray:
        """[height, width, channels]."""
        try:
            frame = np.asarray(self._render())
        except NotImplementedError:
            frame = np.asarray(None)
        except (Exception, SystemExit) as error:
            problem = f"render() raised {describe_exception(error)}"
            raise RunError(f"environment {self._env_id}: {problem}") from error
        if frame.dtype.kind not in "fbiu":
            raise InputError(
                f"{self._env_id} draws no picture; make its render() return an "
                "RGB array under render_mode='rgb_array'"
            )
        shape = (*frame.shape, 1) if frame.ndim == 2 else frame.shape
        if (
            len(shape) != 3
            or shape[2] not in _CHANNELS
            or not 0 < min(shape) <= max(shape) <= MAX_SIDE
        ):
            raise InputError(
                f"environment {self._env_id}: render() returned the shape {frame.shape}; return "
                f"(height, width, 3), with sides of 1 to {MAX_SIDE:,} pixels"
            )
        return frame.reshape(shape)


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


def maze_picture(maze: Maze, path: list[np.ndarray], side: int) -> Image.Image:
    """The walls, the `path` so far, and the disc with its range finders.

    From above, with y downwards as its papers draw it.
    """
    picture = Image.new("RGB", (OVERSAMPLING * side,) * 2, CARD)
    pen, scale = ImageDraw.Draw(picture), picture.width / MAZE_EXTENT

    def pixels(points: ArrayLike) -> list[float]:
        return ((np.reshape(points, (-1, 2)) - (MAZE_LEFT, 0)) * scale).ravel().tolist()

    def line(points: ArrayLike, colour: str, thickness: float) -> None:
        pen.line(pixels(points), colour, max(round(thickness * scale), 1), joint="curve")

    def disc(centre: ArrayLike, radius: float, colour: str) -> None:
        pen.circle(pixels(centre), radius * scale, colour)

    for name, (x, y), colour in (("start", START, FAINT), ("goal", GOAL, GOAL_COLOUR)):
        disc((x, y), 2.5, colour)
        left, middle = pixels((x + 5, y))
        pen.text((left, middle), name, colour, font(round(6 * scale)), "lm")
    for wall in WALLS:
        line(wall, TEXT, 1.2)
        disc(wall[:2], 0.6, TEXT)
        disc(wall[2:], 0.6, TEXT)
    for end in maze.rays:
        line([maze.position, end], RAY_COLOUR, 0.4)
        disc(end, 1, FAINT)
    line([*path, maze.position], BAR, 0.9)
    disc(maze.position, RADIUS, ACCENT)
    angle = np.radians(maze.heading)
    line(maze.position + np.outer([0, RADIUS], [np.cos(angle), np.sin(angle)]), CARD, 1.4)
    return picture.reduce(OVERSAMPLING)
