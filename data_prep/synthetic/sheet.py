"""A contact sheet: records side by side, with their labels drawn in."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from refinet_jax.drawing import draw_skeletons
from refinet_jax.geometry.camera import pixel_from_camera
from refinet_jax.geometry.skeletons import BODY26
from refinet_jax.records import Record

_RAMP = np.array([(70, 40, 130), (50, 130, 240), (40, 220, 190), (170, 240, 60), (250, 170, 40), (150, 30, 20)])


def _tile(record: Record) -> Image.Image:
    depth = record["depth"] / 1000
    level = np.tanh((depth - record["joints"][:, 2].mean()) / 1.2)
    rgb = np.stack([np.interp(level, np.linspace(-1, 1, len(_RAMP)), ramp) for ramp in _RAMP.T], axis=-1)
    image = Image.fromarray((rgb * (depth > 0)[..., None]).astype(np.uint8))
    people = np.concatenate([record["joints"][None], record["others"]])
    draw_skeletons(image, np.asarray(pixel_from_camera(people, record["intrinsics"])), BODY26, 1)  # type: ignore[arg-type]
    pen = ImageDraw.Draw(image)
    pen.text((3, 1), f"{record['frame']} " + ", ".join(tag.split(": ")[1] for tag in record["tags"]), "white")
    return image


def contact_sheet(records: Sequence[Record], columns: int = 6) -> Image.Image:
    """Each record's depth, with left limbs orange and right limbs blue, followed by its colour image if it has one."""
    tiles = []
    for record in records:
        tiles += [_tile(record), Image.fromarray(record["color"])] if "color" in record else [_tile(record)]
    width, height = tiles[0].size
    sheet = Image.new("RGB", (width * min(columns, len(tiles)), height * -(-len(tiles) // columns)))
    for i, tile in enumerate(tiles):
        sheet.paste(tile, (i % columns * width, i // columns * height))
    return sheet
