"""The poses over the depth map and from the side, as MP4 or GIF.

Each frame is compressed as it comes, and the packets are put in their container at the end. So the file is an ordinary
indexed one, even when the run stops early.
"""

import abc
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from refinet_jax import drawing
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.outputs.base import Frame, NewFile, SpooledFormat
from refinet_jax.outputs.spool import Spool

SLIDESHOW_RATE = 10.0
"""Frames a second, where the input has no rate."""


class _Video(SpooledFormat):
    uses_depth = True
    container: str
    codec: str
    pixel_format: str
    options: tuple[tuple[str, str], ...] = ()
    time_base: Fraction
    fastest: float
    """The highest rate that players honour."""

    def __init__(self, path: Path, fps: float | None, length: int | None) -> None:
        super().__init__(path, fps, length)
        self._side = drawing.SideView()
        self._encoder: Any = None
        self._encoded = 0

    @abc.abstractmethod
    def _video_frame(self, picture: Image.Image) -> Any: ...

    def encode(self, frame: Frame) -> bytes:
        import av

        skeleton = Skeleton("output", frame.joints)
        front = drawing.overlay(*frame.view(), frame.xyz, frame.ids, skeleton)
        picture = drawing.beside(front, self._side.draw(frame.xyz, frame.ids, skeleton, front.height))
        if self._encoder is None:
            encoder: Any = av.CodecContext.create(self.codec, "w")
            encoder.width, encoder.height, encoder.pix_fmt = *picture.size, self.pixel_format
            encoder.time_base = 1 / Fraction(self.clock.rate(SLIDESHOW_RATE)).limit_denominator(1001)
            encoder.options, encoder.thread_count = dict(self.options), 1
            self._encoder = encoder
        image = self._video_frame(picture.resize((self._encoder.width, self._encoder.height)))
        image.pts, self._encoded = self._encoded, self._encoded + 1
        (packet,) = self._encoder.encode(image)
        return bytes([packet.is_keyframe]) + bytes(packet)

    def export(self, spool: Spool, joints: tuple[str, ...], new_file: NewFile) -> None:
        import av

        rate = min(self.clock.rate(SLIDESHOW_RATE), self.fastest)
        period = 1 / (rate * self.time_base)
        with new_file("").open("wb") as file, av.open(file, "w", self.container) as container:
            stream = container.add_mux_stream(
                self._encoder.codec.canonical_name,
                rate=Fraction(rate).limit_denominator(1001),
                width=self._encoder.width,
                height=self._encoder.height,
            )
            stream.time_base = self.time_base
            for tick, data, _ in spool.read():
                packet = av.Packet(data[1:])
                packet.stream, packet.time_base, packet.is_keyframe = stream, self.time_base, bool(data[0])
                packet.pts = packet.dts = round(tick * period)
                packet.duration = round((tick + 1) * period) - round(tick * period)
                container.mux(packet)


class Mp4(_Video):
    container, codec, pixel_format = "mp4", "libx264", "yuv420p"
    options = (("preset", "veryfast"), ("tune", "zerolatency"), ("crf", "21"))  # a packet out for each frame in
    time_base, fastest = Fraction(1, 90_000), 1000.0

    def _video_frame(self, picture: Image.Image) -> Any:
        import av

        return av.VideoFrame.from_image(picture)


class Gif(_Video):
    container, codec, pixel_format = "gif", "gif", "pal8"
    time_base, fastest = Fraction(1, 100), 50.0

    def _video_frame(self, picture: Image.Image) -> Any:
        import av

        palette = Image.new("P", (1, 1))
        palette.putpalette(np.ravel(drawing.PALETTE).tolist())
        argb = np.zeros((256, 4), np.uint8)  # a spare, clear entry lets the encoder skip what has not changed
        argb[: len(drawing.PALETTE)] = [(255, *color) for color in drawing.PALETTE]
        indices = np.asarray(picture.quantize(palette=palette, dither=Image.Dither.NONE))
        return av.VideoFrame.from_ndarray((indices, argb), "pal8")  # type: ignore[call-overload]
