"""The faults of structured-light, stereo and time-of-flight sensors, and of background removal.

Faults act on inverse depth, in which disparity is linear. Lengths in pixels are those of a frame 320 wide.
"""

import dataclasses
import functools
import math

import numpy as np
from jaxtyping import Bool, Float, UInt8, UInt16

from data_prep.synthetic import props
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.raster import InverseDepth
from data_prep.synthetic.rig import kernel
from data_prep.synthetic.scenes import View

Owners = UInt8[np.ndarray, "H W"]
Field = Float[np.ndarray, "H W"]
f32 = np.float32

KINDS = {"structured light": 45.0, "stereo": 28.0, "time of flight": 23.0, "clean": 4.0}
_GRAINS = (0.0, 0.8, 1.4, 2.5, 4.0, 7.0, 14.0)
_TILE = 256


@dataclasses.dataclass(frozen=True)
class Sensor:
    """One sensor's faults. The defaults are a perfect sensor."""

    kind: str = "clean"
    fatten: float = 0.0
    """Pixels by which near things grow over far ones."""
    ragged: float = 0.0
    """The standard deviation of that growth."""
    edge_grain: int = 1
    """An entry of `_GRAINS`: how long the rags are."""
    edge_holes: float = -9.0
    """Edges go missing where a standard normal field is below this."""
    thin: float = 0.0
    """Parts narrower than about this many pixels are lost."""
    shadow: float = 0.0
    """The baseline to the projector or second camera in metres; its sign gives the side."""
    blurs: tuple[tuple[int, float], ...] = ()
    """Smoothing passes: the pixels between taps, and the step in inverse depth that each still smooths over."""
    flying: float = 0.0
    """The share of edge pixels that land between the two surfaces."""
    grazing: float = 99.0
    """Surfaces steeper than this slope go missing."""
    hair_holes: float = -9.0
    holes: float = -9.0
    """Like `edge_holes`, for hair and for everything."""
    white: float = 0.0
    """Noise from pixel to pixel, in metres at 2 m; it grows with z."""
    wavy: float = 0.0
    """Smooth noise, in inverse depth: in metres it grows with z squared."""
    wave_grain: int = 2
    step: float = 0.0
    """The quantum of inverse depth."""
    nearest: float = 0.2
    farthest: float = 20.0


def draw_sensor(d: Dice) -> Sensor:
    """From a little better than the real sensors of each kind to clearly worse."""
    kind = d.pick(KINDS)
    u = d.uniform
    if kind == "structured light":
        return Sensor(
            kind,
            fatten=u(-0.2, 1.35),
            ragged=u(0.3, 0.95),
            edge_grain=d.choice((1, 1, 2)),
            edge_holes=u(-3, -0.5),
            thin=u(0, 3.2),
            shadow=d.sign() * u(0.02, 0.09) * d.chance(0.85),
            blurs=((1, u(0.006, 0.016)),) * d.choice((0, 1, 1, 1)),
            grazing=u(5, 16),
            hair_holes=u(-6, -0.3),
            holes=u(-4.5, -2.2),
            white=u(0, 0.003),
            wavy=u(0.0003, 0.0013),
            wave_grain=d.choice((1, 2, 2, 3)),
            step=u(0.002, 0.0035) if d.chance(0.8) else u(0.0005, 0.002),
            nearest=u(0.4, 0.6),
            farthest=u(7, 12),
        )
    if kind == "stereo":
        bleed = d.choice((0.015, 0.04, 0.08, 0.12, 0.25))
        return Sensor(
            kind,
            fatten=u(0.0, 2.6),
            ragged=u(0.4, 1.4),
            edge_grain=d.choice((2, 3, 3, 4)),
            edge_holes=u(-2.5, 0.2),
            thin=u(0, 4.5),
            shadow=d.sign() * u(0.005, 0.06) * d.chance(0.8),
            blurs=((1, bleed), (2, bleed * u(0.3, 1)))[: d.choice((1, 2, 2))],
            hair_holes=u(-6, -1),
            holes=u(-4, -1.6),
            white=u(0, 0.002),
            wavy=math.exp(u(math.log(0.0008), math.log(0.005))),
            wave_grain=d.choice((2, 3, 4, 4, 5)),
            step=u(0, 0.0018),
            farthest=u(7, 20),
        )
    if kind == "time of flight":
        return Sensor(
            kind,
            fatten=u(-0.3, 0.9),
            ragged=u(0.1, 0.5),
            edge_grain=d.choice((0, 1)),
            edge_holes=u(-2.5, 1.5),
            shadow=d.sign() * u(0, 0.04) * d.chance(0.4),
            flying=u(0.1, 0.9),
            grazing=u(2.5, 10),
            hair_holes=u(-4, 1.0),
            holes=u(-4.5, -2),
            white=math.exp(u(math.log(0.0012), math.log(0.012))),
            wavy=u(0, 0.0008),
            wave_grain=6,
            nearest=u(0.25, 0.5),
            farthest=u(6.5, 12),
        )
    return Sensor(white=u(0, 0.002))


@functools.cache
def _tiles(shape: tuple[int, int]) -> Float[np.ndarray, "grains rows columns"]:
    """Standard normal noise of each grain, large enough to cut a frame from at many places."""
    size = shape[0] + _TILE, shape[1] + _TILE
    spectrum = np.fft.rfft2(np.random.default_rng(0).standard_normal((len(_GRAINS), *size)))
    squares = np.fft.fftfreq(size[0])[:, None] ** 2 + np.fft.rfftfreq(size[1]) ** 2
    sigmas = np.array(_GRAINS)[:, None, None] * max(shape) / 320
    fields = np.fft.irfft2(spectrum * np.exp(-2 * math.pi**2 * sigmas**2 * squares), size)
    return (fields / fields.std(axis=(1, 2), keepdims=True)).astype(f32)


def _field(d: Dice, shape: tuple[int, int], grain: int) -> Field:
    top, left = d.randrange(_TILE), d.randrange(_TILE)
    return _tiles(shape)[grain, top : top + shape[0], left : left + shape[1]].copy()


@kernel
def _find_rims(w: InverseDepth) -> Bool[np.ndarray, "H W"]:
    """The pixels on the near side of a step in depth. A slanted plane has none, as it has no second derivative."""
    rims = np.zeros(w.shape, np.bool_)
    for y in range(1, w.shape[0] - 1):
        up, row, down, out = w[y - 1], w[y], w[y + 1], rims[y]
        for x in range(w.shape[1] - 2):
            here = row[x + 1]
            bend = here + here - min(row[x] + row[x + 2], up[x + 1] + down[x + 1])
            out[x + 1] = bend > f32(0.05) * here * here + f32(0.002)
    return rims


@kernel
def _roughen(
    w: InverseDepth, owners: Owners, rags: Field, luck: Field, fatten: float, ragged: float, thin: float, holes: float
) -> tuple[InverseDepth, Owners]:
    """Grows every rim by a varying radius, eats it where that is negative or it is thin, and punches holes in it."""
    rows, columns = w.shape
    out, out_owners = w.copy(), owners.copy()
    ys, xs = np.nonzero(_find_rims(w))
    for i in range(len(ys)):
        y, x = ys[i], xs[i]
        here, radius = w[y, x], fatten + ragged * rags[y, x]
        behind = here - 0.06 * here * here
        span = int(thin * (1 + 0.4 * luck[y, x]))
        if span > 0:
            across = max(w[y, max(x - span, 0)], w[y, min(x + span, columns - 1)])
            if min(across, max(w[max(y - span, 0), x], w[min(y + span, rows - 1), x])) < behind:
                radius -= 1.5
        if radius < -0.5:
            for v, u in ((y, x - 1), (y, x + 1), (y - 1, x), (y + 1, x)):
                if w[v, u] < out[y, x]:
                    out[y, x], out_owners[y, x] = w[v, u], owners[v, u]
        radius += 0.5
        extent = int(radius)
        for v in range(max(y - extent, 0), min(y + extent + 1, rows)):
            for u in range(max(x - extent, 0), min(x + extent + 1, columns)):
                if (v - y) ** 2 + (u - x) ** 2 <= radius * radius and out[v, u] < behind:
                    out[v, u], out_owners[v, u] = here, owners[y, x]
    if holes > -3:
        grown, rims = out.copy(), _find_rims(out)
        ys, xs = np.nonzero(rims)
        for i in range(len(ys)):
            y, x = ys[i], xs[i]
            for v, u in ((y, x - 1), (y, x + 1), (y - 1, x), (y + 1, x)):
                if luck[v, u] < holes and grown[v, u] < grown[y, x] * (1 - 0.06 * grown[y, x]):
                    out[v, u] = 0
    return out, out_owners


@kernel
def _fly(w: InverseDepth, luck: Field, share: float) -> None:
    ys, xs = np.nonzero(_find_rims(w))
    for i in range(len(ys)):
        y, x = ys[i], xs[i]
        far, mix = min(w[y, x - 1], w[y, x + 1], w[y - 1, x], w[y + 1, x]), (abs(luck[y, x]) * 37) % 1
        if far > 0 and mix < share:
            w[y, x] += (far - w[y, x]) * (mix / share) ** 2


@kernel
def _cast_shadows(w: InverseDepth, disparity: float) -> None:
    """Empties the pixels that a second viewpoint, `disparity` pixels aside at 1 m, cannot see."""
    columns, size = w.shape[1], f32(abs(disparity))
    for y in range(w.shape[0]):
        furthest = f32(-1e9)
        for i in range(columns):
            x = np.uint32(i if disparity > 0 else columns - 1 - i)
            there = f32(i) + size * w[y, x]
            if there < furthest:
                w[y, x] = 0
            furthest = max(furthest, there)


@kernel
def _blur(w: InverseDepth, stride: int, limit: float) -> InverseDepth:
    """Averages five taps `stride` pixels apart in memory, leaving out holes and steps over `limit`."""
    flat, out, most = w.ravel(), w.copy(), f32(limit)
    a, b, centre, c, d = flat, flat[stride:], flat[2 * stride :], flat[3 * stride :], flat[4 * stride :]
    result = out.ravel()[2 * stride :]
    for i in range(len(d)):
        here = centre[i]
        low, total = max(here - most, f32(1e-6)), here
        total += a[i] if (a[i] > low) & (a[i] < here + most) else here
        total += b[i] if (b[i] > low) & (b[i] < here + most) else here
        total += c[i] if (c[i] > low) & (c[i] < here + most) else here
        total += d[i] if (d[i] > low) & (d[i] < here + most) else here
        result[i] = total * f32(0.2) if here > 0 else here
    return out


@kernel
def _drop(w: InverseDepth, owners: Owners, fine: Field, coarse: Field, slope: float, hair: float, holes: float) -> None:
    """Empties surfaces whose relative depth changes by over `slope` a pixel, dark hair, and patches at random."""
    old, steep, dark, lost = w.copy(), f32(slope), f32(hair), f32(holes)
    for y in range(1, w.shape[0] - 1):
        up, row, down, out, shows, small, big = old[y - 1], old[y], old[y + 1], w[y], owners[y], fine[y], coarse[y]
        for i in range(w.shape[1] - 2):
            x = i + 1
            here, luck = row[x], f32(0.4) * small[x] + f32(0.9) * big[x]
            across = min(abs(row[i] - here), abs(row[i + 2] - here))
            along = min(abs(up[x] - here), abs(down[x] - here))
            gone = max(across, along) > steep * here * (f32(1) + f32(0.25) * luck)
            gone |= (luck < lost) | ((shows[x] > props.PERSON) & (shows[x] & 1 == 1) & (luck < dark))
            out[x] = f32(0) if gone else here


@kernel
def _measure(w: InverseDepth, grit: Field, waves: Field, settings: Float[np.ndarray, "5"]) -> UInt16[np.ndarray, "H W"]:
    white, wavy, step, lowest, highest = settings
    out = np.empty(w.shape, np.uint16)
    values, grits, swell, flat = w.ravel(), grit.ravel(), waves.ravel(), out.ravel()
    for i in range(len(values)):
        value = values[i] * (f32(1) + white * grits[i]) + wavy * swell[i]
        value = np.rint(value / step) * step
        valid = (values[i] > 0) & (value > lowest) & (value < highest)
        flat[i] = np.int32(f32(1000) / max(value, lowest) + f32(0.5)) if valid else 0
    return out


def sense(
    d: Dice, s: Sensor, w: InverseDepth, owners: Owners, focal: float
) -> tuple[UInt16[np.ndarray, "H W"], Owners]:
    """The depth in millimetres that the sensor reports, and what each of its pixels shows."""
    shape = w.shape[0], w.shape[1]
    zoom, fine = max(shape) / 320, _field(d, shape, 0)
    if s.kind != "clean":
        rags, luck = _field(d, shape, s.edge_grain), _field(d, shape, s.edge_grain + 1)
        w, owners = _roughen(w, owners, rags, luck, s.fatten * zoom, s.ragged * zoom, s.thin * zoom, s.edge_holes)
        if s.shadow:
            _cast_shadows(w, s.shadow * focal)
        if s.flying:
            _fly(w, fine, s.flying)
        _drop(w, owners, rags, _field(d, shape, d.randrange(3, 6)), s.grazing / focal, s.hair_holes, s.holes)
    for pixels, limit in s.blurs:
        for stride in (1, shape[1]):
            w = _blur(w, max(1, round(pixels * zoom)) * stride, limit)
    settings = np.array((s.white / 2, s.wavy, max(s.step, 1e-6), 1 / s.farthest, 1 / s.nearest), f32)
    return _measure(w, fine, _field(d, shape, s.wave_grain), settings), owners


def remove_background(
    d: Dice, depth: UInt16[np.ndarray, "H W"], owners: Owners, view: View, feet: Float[np.ndarray, "2"]
) -> None:
    """Keeps the people as a tracker would: it may eat their feet, or leave floor around `feet` (x, z) or a seat."""
    keep = np.arange(256) >= props.HELD
    keep[props.SUPPORT] = d.chance(0.3)
    eaten = d.uniform(0.01, 0.13) if d.chance(0.45) else -1.0
    patch = d.uniform(0.1, 0.6) if d.chance(0.3) else 0.0
    luck = _field(d, view.shape, d.randrange(2, 6))
    _segment(depth, owners, keep, luck, view.intrinsics, view.rotation, view.position, feet, eaten, patch)


@kernel
def _segment(
    depth: UInt16[np.ndarray, "H W"],
    owners: Owners,
    keep: Bool[np.ndarray, "256"],
    luck: Field,
    k: Float[np.ndarray, "4"],
    rotation: Float[np.ndarray, "3 3"],
    position: Float[np.ndarray, "3"],
    feet: Float[np.ndarray, "2"],
    eaten: float,
    patch: float,
) -> None:
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            stays = keep[owners[row, column]]
            if stays or (patch > 0 and owners[row, column] == props.FLOOR):
                z = depth[row, column] * 0.001
                x, y = (column - k[2]) / k[0] * z, (row - k[3]) / k[1] * z
                if stays:
                    height = position[1] + rotation[0, 1] * x + rotation[1, 1] * y + rotation[2, 1] * z
                    stays = patch > 0 or height > eaten + 0.01 * luck[row, column]
                else:
                    across = position[0] + rotation[0, 0] * x + rotation[1, 0] * y + rotation[2, 0] * z - feet[0]
                    along = position[2] + rotation[0, 2] * x + rotation[1, 2] * y + rotation[2, 2] * z - feet[1]
                    stays = math.sqrt(across**2 + along**2) < patch * (0.8 + 0.35 * luck[row, column])
            if not stays:
                depth[row, column] = 0
