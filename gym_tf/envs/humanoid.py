"""Gym's Humanoid-v1 on today's MuJoCo, and the two tasks of Conti et al. (2018)."""

import math
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv

from rlrepro.gym_tf.ids import HUMANOID_ISOTROPIC, HUMANOID_TRAP

EPISODE_STEPS = 1000
_PHYSICS_STEPS = 5
_ACTION_BOUND = 0.4
_START_NOISE = 0.01
# Centre and half-sizes of the three walls of a pen that opens towards the walker.
_TRAP_WALLS = (
    ((5.5, 0.0, 0.0), (0.1, 1.5, 2.0)),
    ((4.0, 1.5, 0.0), (1.5, 0.1, 2.0)),
    ((4.0, -1.5, 0.0), (1.5, 0.1, 2.0)),
)
_SEE_THROUGH = (0.8, 0.3, 0.3, 0.35)  # or the walls would hide the walker in videos
_CAMERA = {"trackbodyid": 1, "distance": 4.0, "elevation": -20.0}


class Humanoid(MujocoEnv):
    def __init__(self, task: str, render_mode: str | None = None) -> None:
        self._task = task
        self.metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 67}
        observations = spaces.Box(-np.inf, np.inf, (376,), np.float64)
        super().__init__(
            "humanoid.xml", _PHYSICS_STEPS, observations, render_mode, default_camera_config=_CAMERA
        )

    def _initialize_simulation(self) -> tuple[Any, Any]:
        spec = mujoco.MjSpec.from_file(self.fullpath)
        spec.joint("left_hip_y").range[0] = -120
        for geom in spec.geoms:
            if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
                # MuJoCo 1 weighed a capsule's two caps as πr³, not 4πr³/3. Masses are observed.
                radius, length = geom.size[0], math.dist(geom.fromto[:3], geom.fromto[3:])
                geom.density *= (length + radius) / (length + radius * 4 / 3)
        if self._task == HUMANOID_TRAP:
            for centre, half_sizes in _TRAP_WALLS:
                spec.worldbody.add_geom(
                    type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half_sizes, rgba=_SEE_THROUGH
                )
        model = spec.compile()
        model.vis.global_.offwidth, model.vis.global_.offheight = self.width, self.height
        return model, mujoco.MjData(model)

    def behaviour(self) -> np.ndarray:
        """The (x, y) of the centre of mass."""
        return self.data.subtree_com[1, :2].copy()

    def reset_model(self) -> np.ndarray:
        self.set_state(
            self.init_qpos + self.np_random.uniform(-_START_NOISE, _START_NOISE, self.model.nq),
            self.init_qvel + self.np_random.uniform(-_START_NOISE, _START_NOISE, self.model.nv),
        )
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict]:
        before = self.behaviour()
        # The recorded scores charge for the clipped action, where Gymnasium charges for all of it.
        self.do_simulation(np.clip(action, -_ACTION_BOUND, _ACTION_BOUND), _PHYSICS_STEPS)
        reward = self._reward(before, self.behaviour())
        if self.render_mode == "human":
            self.render()
        return self._observe(), reward, not 1 <= self.data.qpos[2] <= 2, False, {}

    def _reward(self, before: np.ndarray, after: np.ndarray) -> float:
        if self._task == HUMANOID_TRAP:
            return float(after[0] - before[0])
        if self._task == HUMANOID_ISOTROPIC:
            progress = np.hypot(*after) - np.hypot(*before)
        else:
            progress = after[0] - before[0]
        effort = 0.1 * np.square(self.data.ctrl).sum()
        impact = min(10.0, 5e-7 * np.square(self.data.cfrc_ext).sum())
        return float(5 + 1.25 * progress / self.dt - effort - impact)

    def _observe(self) -> np.ndarray:
        data = self.data
        parts = (
            data.qpos[2:],
            data.qvel,
            data.cinert,
            data.cvel,
            data.qfrc_actuator,
            data.cfrc_ext,
        )
        return np.concatenate(parts, axis=None)
