"""A contact sheet: records side by side, with their labels drawn in."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw

from data_prep import surface
from refinet_jax.drawing import draw_skeletons
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.depth import MILLIMETRE
from refinet_jax.records import Record

_RAMP = np.array([(70, 40, 130), (50, 130, 240), (40, 220, 190), (170, 240, 60), (250, 170, 40), (150, 30, 20)])
_SIDE = 320
_COLUMNS = 6


def _tinted(record: Record) -> UInt8[np.ndarray, "H W 3"]:
    """Green at the labels' distance, blue before and red behind. Labels beyond the scene count as at its limit."""
    depth, z = record["depth"] * MILLIMETRE, record["joints"][:, 2]
    centre = np.clip(np.nanmean(z), depth.min(), depth.max()) if np.isfinite(z).any() else depth.max()
    level = np.tanh((depth - centre) / 1.2)
    rgb = np.stack([np.interp(level, np.linspace(-1, 1, len(_RAMP)), ramp) for ramp in _RAMP.T], axis=-1)
    return (rgb * 0.55 * (depth > 0)[..., None]).astype(np.uint8)


def _tile(picture: UInt8[np.ndarray, "H W 3"], record: Record, skeleton: Skeleton, caption: str) -> Image.Image:
    height, width = picture.shape[:2]
    zoom = _SIDE / max(height, width)
    image = Image.fromarray(picture).resize((max(round(width * zoom), 1), max(round(height * zoom), 1)))
    people = np.stack([record["joints"], *record.get("others", ())])
    pixels = np.clip(zoom * (surface.project(people, record["intrinsics"]) + 0.5), -100 * _SIDE, 100 * _SIDE)
    draw_skeletons(image, pixels, skeleton, 2)
    pen = ImageDraw.Draw(image)
    for (x, y), shown in zip(pixels[0], record["visible"], strict=True):
        if np.isfinite(x + y):
            pen.ellipse((x - 1.5, y - 1.5, x + 1.5, y + 1.5), "white" if shown else "black")
    pen.text((3, 1), caption, "white", stroke_width=1, stroke_fill="black")
    return image


def contact_sheet(records: Sequence[Record], skeleton: Skeleton) -> Image.Image:
    """Each record's depth, then its colour image if it has one.

    Left limbs are orange and right limbs blue; visible joints are white and hidden ones black.
    """
    tiles = []
    for record in records:
        tags = (tag.split(": ")[-1] for tag in record.get("tags", ()))
        caption = ", ".join([f"clip {record['clip']}", f"frame {record['frame']}", *tags])
        tiles.append(_tile(_tinted(record), record, skeleton, caption))
        if "color" in record:
            tiles.append(_tile(record["color"], record, skeleton, ""))
    width, height = tiles[0].size
    sheet = Image.new("RGB", (width * min(_COLUMNS, len(tiles)), height * -(-len(tiles) // _COLUMNS)))
    for i, tile in enumerate(tiles):
        sheet.paste(tile, (i % _COLUMNS * width, i // _COLUMNS * height))
    return sheet
