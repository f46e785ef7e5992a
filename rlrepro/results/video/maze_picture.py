"""The hard maze from above, with y downwards as its papers draw it."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from rlrepro.gym_tf.envs.maze import GOAL, RADIUS, START, WALLS, Maze
from rlrepro.results.video.drawing import ACCENT, BAR, CARD, FAINT, TEXT, font

EXTENT = 208  # of the square that holds the walls, in the maze's units
LEFT = -5
OVERSAMPLING = 2  # Pillow draws no smooth lines
GOAL_COLOUR = "#ff8fa3"
RAY_COLOUR = "#66738c"


def maze_picture(maze: Maze, path: list[np.ndarray], side: int) -> Image.Image:
    """The walls, the `path` so far, and the disc with its range finders."""
    picture = Image.new("RGB", (OVERSAMPLING * side,) * 2, CARD)
    pen, scale = ImageDraw.Draw(picture), picture.width / EXTENT

    def pixels(points: ArrayLike) -> list[float]:
        return ((np.reshape(points, (-1, 2)) - (LEFT, 0)) * scale).ravel().tolist()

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
