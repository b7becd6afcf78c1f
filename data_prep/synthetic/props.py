"""Furniture and clutter, put together from a few solids."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from data_prep.synthetic.dice import Dice
from data_prep.synthetic.raster import Faces, Points
from data_prep.synthetic.rig import Triple, kernel

NOTHING, FLOOR, WALL, THING, SUPPORT, HELD, PERSON = 0, 1, 2, 3, 4, 5, 8
"""What a pixel shows. Person k is `PERSON + 2 * k`, and that person's hair one more."""


def _lathe(profile: list[tuple[float, float]], sides: int, squareness: float = 1.0) -> tuple[Points, Faces]:
    """Turns (radius, height) pairs about y, into a solid that fills the unit cube around the origin."""
    angles = (np.arange(sides) + 0.5) * math.tau / sides
    ring = np.stack([np.cos(angles), np.zeros(sides), np.sin(angles)], axis=1)
    ring = np.sign(ring) * abs(ring) ** squareness
    points = np.concatenate([ring / ring.max() * radius + (0, height, 0) for radius, height in profile]) / 2
    quads = [(r * sides + s, r * sides + (s + 1) % sides) for r in range(len(profile) - 1) for s in range(sides)]
    faces = [face for a, b in quads for face in ((a, b, b + sides), (a, b + sides, a + sides))]
    faces += [(end, end + s, end + s + 1) for end in (0, len(points) - sides) for s in range(1, sides - 1)]
    return points, np.array(faces, np.int32)


BOX, SHEET, ROD, CONE, BALL, CUSHION = range(6)
_SOLIDS = (
    _lathe([(1, -1), (1, 1)], 4),
    _lathe([(1, 0)], 4),
    _lathe([(1, -1), (1, 1)], 10),
    _lathe([(1, -1), (0.55, 1)], 10),
    _lathe([(math.cos(a), math.sin(a)) for a in np.linspace(-1.3, 1.3, 6)], 10),
    _lathe([(0.8, -1), (1, -0.55), (1, 0.55), (0.8, 1)], 12, 0.35),
)
_POINTS, _FACES = (np.concatenate(arrays) for arrays in zip(*_SOLIDS, strict=True))
_STARTS = np.cumsum([(0, 0)] + [(len(points), len(faces)) for points, faces in _SOLIDS], axis=0)


class Props:
    """A growing list of solids. Each is placed in the frame that `move` set last: y up from the floor, z its front."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.rows: list[tuple[float, ...]] = []
        self.move(0.0, 0.0, 0.0)

    def move(self, x: float, z: float, yaw: float, owner: int = THING) -> None:
        """Starts a new object, in a new colour."""
        self.frame, self.owner, self.color = (x, z, yaw), owner, self.dice.color(0.25, 0.85)

    def add(self, solid: int, centre: Triple, size: Triple, yaw: float = 0.0, pitch: float = 0.0) -> None:
        self.rows.append((solid, *self.frame, *centre, *size, yaw, pitch, self.owner, *self.color))

    def stand(self, solid: int, x: float, z: float, size: Triple, base: float = 0.0) -> None:
        self.add(solid, (x, base + size[1] / 2, z), size)

    def legs(self, z: float, width: float, height: float, depth: float) -> None:
        thick = self.dice.uniform(0.025, 0.06)
        for across in (-0.45, 0.45):
            for along in (-0.45, 0.45):
                self.stand(BOX, across * width, z + along * depth, (thick, height, thick))

    def mesh(self) -> tuple[Points, Faces, Float[np.ndarray, "F 4"]]:
        """The triangles in the world's frame, and each one's owner and colour."""
        return _assemble(np.array(self.rows), _POINTS, _FACES, _STARTS)


@kernel
def _assemble(
    rows: Float[np.ndarray, "n 16"], all_points: Points, all_faces: Faces, starts: Int[np.ndarray, "solids 2"]
) -> tuple[Points, Faces, Float[np.ndarray, "F 4"]]:
    solids = rows[:, 0].astype(np.int64)
    total = (starts[solids + 1] - starts[solids]).sum(axis=0)
    points, faces, looks = np.empty((total[0], 3)), np.empty((total[1], 3), np.int32), np.empty((total[1], 4))
    v = f = 0
    for n, solid in enumerate(solids):
        row = rows[n]
        sine, cosine = math.sin(row[3]), math.cos(row[3])
        centre = row[1] + cosine * row[4] + sine * row[6], row[5], row[2] + cosine * row[6] - sine * row[4]
        yaw, pitch = row[3] + row[10], row[11]
        sine, cosine, pitch_sine, pitch_cosine = math.sin(yaw), math.cos(yaw), math.sin(pitch), math.cos(pitch)
        for i in range(starts[solid, 1], starts[solid + 1, 1]):
            for a in range(3):
                faces[f, a] = all_faces[i, a] + v
            for a in range(4):
                looks[f, a] = row[12 + a]
            f += 1
        for i in range(starts[solid, 0], starts[solid + 1, 0]):
            x, y, z = all_points[i, 0] * row[7], all_points[i, 1] * row[8], all_points[i, 2] * row[9]
            y, z = pitch_cosine * y - pitch_sine * z, pitch_sine * y + pitch_cosine * z
            points[v, 0], points[v, 2] = centre[0] + cosine * x + sine * z, centre[2] + cosine * z - sine * x
            points[v, 1] = centre[1] + y
            v += 1
    return points, faces, looks


def seat(p: Props, kind: str, top: float, back: float, front: float, half_width: float, recline: float) -> None:
    """A chair, office chair, stool, bench or sofa whose sitting surface runs from z = `back` to `front`."""
    d = p.dice
    middle, depth, width = (back + front) / 2, front - back, 2 * half_width + d.uniform(0.0, 0.12)
    x, rest, thick, solid = 0.0, d.uniform(0.3, 0.5), d.uniform(0.03, 0.07), d.choice((BOX, CUSHION))
    if kind in ("sofa", "bench"):
        spare = d.uniform(0.1, 1.6)
        x, width = d.within(spare / 2), width + spare
    if kind == "sofa":
        thick, arm = d.uniform(0.15, 0.3), top + d.uniform(0.08, 0.25)
        p.stand(solid, x, middle - 0.1, (width + 0.1, top + 0.025, depth + 0.2))
        for end in (-1, 1) if d.chance(0.8) else ():
            p.stand(solid, x + end * (width / 2 + 0.1), middle - 0.1, (0.2, arm, depth + 0.25))
        for _ in range(d.randrange(3)):
            pillow = x + d.sign() * (width / 2 - 0.2), top + 0.17, back + 0.05
            if abs(pillow[0]) > half_width + 0.15:
                p.add(CUSHION, pillow, (0.4, 0.14, 0.4), d.within(0.5), 1.2)
    elif kind == "bench" and d.chance(0.5):
        p.stand(BOX, x, middle, (width, top, depth))
    else:
        p.add(ROD if kind == "stool" else solid, (x, top - thick / 2, middle), (width, thick, depth))
        if kind == "office":
            rest += d.uniform(0, 0.3)
            p.stand(ROD, 0, middle, (0.06, top - thick, 0.06))
            for spoke in range(3):
                p.add(BOX, (0, 0.07, middle), (0.6, 0.04, 0.05), spoke * math.pi / 3)
            for end in (-1, 1):
                p.add(BOX, (end * (width / 2 + 0.03), top + 0.2, middle), (0.05, 0.04, 0.3))
                p.stand(BOX, end * (width / 2 + 0.03), middle, (0.03, 0.2, 0.04), top)
        else:
            p.legs(middle, width - 2 * abs(x), top - thick, depth)
    if kind not in ("stool", "bench"):
        centre = x, top + rest / 2 * math.cos(recline), back - thick / 2 - rest / 2 * math.sin(recline)
        p.add(solid, centre, (width, thick, rest + 0.1), 0.0, math.pi / 2 - recline)


SEATS = {"chair": 3.0, "office": 2.0, "stool": 1.0, "bench": 1.0, "sofa": 4.0}


def bed(p: Props, top: float, x: float, z: float, width: float, length: float) -> None:
    """A bed or, with a back along one side, a couch. Its head is towards -z."""
    d = p.dice
    p.stand(d.choice((BOX, BOX, CUSHION)), x, z, (width, top, length))
    if d.chance(0.6):
        p.stand(BOX, x, z - length / 2, (width, top + d.uniform(0.15, 0.6), 0.06))
    elif d.chance(0.6):
        p.stand(CUSHION, x + d.sign() * (width / 2 + 0.08), z, (0.22, top + 0.4, length))
    p.color = d.color(0.6, 0.95)
    p.add(CUSHION, (x, top, z - length / 2 + 0.28), (0.6, d.uniform(0.04, 0.16), 0.42))
    for _ in range(d.randrange(5)):
        lump = d.uniform(0.2, 0.6), d.uniform(0.05, 0.2), d.uniform(0.3, 0.8)
        p.add(BALL, (x + d.within(width / 3), top, z + d.within(length / 3)), lump, d.within(1))


def table(p: Props, height: float | None = None, depth: float | None = None) -> None:
    d = p.dice
    width, depth = d.uniform(0.6, 1.8), depth or d.uniform(0.45, 0.9)
    height = height or d.choice((0.42, 0.73, 0.75, 0.95))
    p.add(BOX if d.chance(0.8) else ROD, (0, height - 0.02, 0), (width, 0.04, depth))
    p.legs(0, 0.85 * width, height - 0.04, 0.85 * depth)
    for _ in range(d.randrange(4)):
        p.color = d.color()
        size = d.uniform(0.06, 0.5), d.uniform(0.03, 0.4), d.uniform(0.04, 0.25)
        p.stand(d.choice((BOX, BOX, ROD, BALL)), d.within(0.4 * width), d.within(0.3 * depth), size, height)


def _empty_seat(p: Props) -> None:
    d = p.dice
    seat(p, d.pick(SEATS), d.uniform(0.38, 0.52), -0.22, 0.24, 0.22, d.uniform(0, 0.3))


def _empty_bed(p: Props) -> None:
    bed(p, p.dice.uniform(0.3, 0.65), 0, 0, p.dice.uniform(0.8, 1.5), 2.0)


def cabinet(p: Props) -> None:
    d = p.dice
    p.stand(BOX, 0, 0, (d.uniform(0.3, 1.2), d.uniform(0.3, 2.1), d.uniform(0.25, 0.6)))


def shelves(p: Props) -> None:
    d = p.dice
    width, levels = d.uniform(0.5, 1.3), d.randrange(3, 7)
    for end in (-0.5, 0.5):
        p.stand(BOX, end * width, 0, (0.03, 0.36 * levels - 0.33, 0.32))
    for level in range(levels):
        p.stand(BOX, 0, 0, (width, 0.03, 0.32), 0.36 * level)
    for level in range(levels):
        p.color = d.color()
        p.stand(BOX, d.within(width / 4), 0, (d.uniform(0.1, width / 2), d.uniform(0.1, 0.3), 0.22), 0.36 * level)


def plant(p: Props) -> None:
    d = p.dice
    height = d.uniform(0.8, 1.9)
    p.add(CONE, (0, 0.17, 0), (0.36, 0.34, 0.36), 0.0, math.pi)
    p.stand(ROD, 0, 0, (0.04, 0.8 * height, 0.04))
    p.color = 0.2, 0.5, 0.22
    for _ in range(d.randrange(4, 11)):
        size = d.uniform(0.08, 0.3), d.uniform(0.2, 0.55), d.uniform(0.04, 0.25)
        p.add(BALL, (d.within(0.2), d.uniform(0.45, 0.9) * height, d.within(0.2)), size, d.within(3), d.within(1.2))


def lamp(p: Props) -> None:
    """A lamp, a fan or a coat stand: a pole with something at head height."""
    d = p.dice
    height, width = d.uniform(1.0, 1.8), d.uniform(0.18, 0.45)
    p.stand(ROD, 0, 0, (0.3, 0.04, 0.3))
    p.stand(ROD, 0, 0, (0.04, height, 0.04))
    p.add(d.choice((CONE, BALL, BOX)), (0, height, 0), (width, d.uniform(0.2, 0.35), width))
    for _ in range(d.randrange(1, 4) if d.chance(0.4) else 0):
        size = d.uniform(0.25, 0.5), d.uniform(0.6, 1.1), d.uniform(0.12, 0.25)
        p.add(CUSHION, (d.within(0.15), height - 0.6 * size[1], d.within(0.15)), size, d.within(3), d.within(0.15))


def _tripod(p: Props) -> None:
    d = p.dice
    height, thick, legs = d.uniform(0.8, 1.5), d.uniform(0.025, 0.1), d.choice((2, 3, 4))
    for leg in range(legs):
        yaw = leg * math.tau / legs
        centre = 0.13 * height * math.sin(yaw), height / 2, 0.13 * height * math.cos(yaw)
        p.add(ROD, centre, (thick, height, thick), yaw, -0.26)
    p.stand(BOX, 0, 0, (d.uniform(0.15, 0.9), d.uniform(0.1, 0.6), d.uniform(0.05, 0.25)), height - 0.05)


def _heap(p: Props) -> None:
    """Boxes, bags and barrels on one another, as tall and wide as a person, with things sticking out."""
    d, base = p.dice, 0.0
    for _ in range(d.randrange(1, 5)):
        size = d.uniform(0.18, 0.6), d.uniform(0.2, 0.7), d.uniform(0.18, 0.5)
        centre = d.within(0.1), base + size[1] / 2, d.within(0.1)
        p.add(d.choice((BOX, ROD, BALL, CUSHION, CONE)), centre, size, d.within(1), d.within(0.2))
        base += 0.9 * size[1]
    for _ in range(d.randrange(3)):
        thick, centre = d.uniform(0.04, 0.14), (d.within(0.3), d.uniform(0.3, 1) * base, d.within(0.3))
        p.add(ROD, centre, (thick, d.uniform(0.4, 1.0), thick), d.within(3), d.within(1.5))


def _column(p: Props) -> None:
    d = p.dice
    width = d.uniform(0.1, 0.5)
    p.stand(d.choice((BOX, ROD, CUSHION)), 0, 0, (width, d.uniform(1.3, 3.0), d.uniform(0.1, 0.4)))


def _curtain(p: Props) -> None:
    d = p.dice
    height, fold = d.uniform(1.6, 2.5), d.uniform(0.1, 0.25)
    for i in range(-3, d.randrange(5)):
        p.stand(ROD, i * fold, d.within(0.04), (1.3 * fold, height, 0.12))


# Each kind of clutter's share, and how much room it needs around its centre.
CLUTTER: dict[Callable[[Props], None], tuple[float, float]] = {
    table: (3, 0.7),
    _empty_seat: (4, 0.6),
    _empty_bed: (0.5, 1.1),
    cabinet: (3, 0.5),
    shelves: (1.5, 0.5),
    plant: (1.5, 0.3),
    lamp: (2, 0.25),
    _tripod: (1, 0.3),
    _heap: (3, 0.3),
    _column: (1, 0.25),
    _curtain: (0.7, 0.5),
}
