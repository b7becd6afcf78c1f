"""The pixels of ROS image messages."""

import io
import re
import struct
from typing import Any

import numpy as np
from jaxtyping import Num, UInt8

from refinet_jax.errors import InputError
from refinet_jax.io import images

_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "16sc1": "i2", "32sc1": "i4", "32fc1": "f4", "64fc1": "f8"}
_RGB_CHANNELS = {"rgb8": [0, 1, 2], "bgr8": [2, 1, 0], "rgba8": [0, 1, 2], "bgra8": [2, 1, 0], "mono8": [0, 0, 0]}
_COMPRESSED_DEPTH = struct.Struct("<iff")


def encoding(message: Any) -> str:
    """Such as `16uc1` or `rgb8`; for a compressed image, that of the original."""
    return re.split(r"[; ]", message.format if _is_compressed(message) else message.encoding)[0].lower()


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def is_depth(message: Any) -> bool:
    """Whether the pixels could be depth. Infrared images pass too, and lossy ones do not."""
    return encoding(message) in _DEPTH_TYPES and not re.search("jpe?g", getattr(message, "format", ""))


def _pixels(message: Any, dtype: str, channels: int) -> Num[np.ndarray, "H W C"]:
    images.check_pixels(message.width, message.height)
    stored = np.dtype(dtype).newbyteorder(">" if message.is_bigendian else "<")
    row = message.width * channels * stored.itemsize
    step = message.step or row
    if step < row or len(message.data) < step * message.height:
        size = f"{message.width}x{message.height} {message.encoding}"
        raise InputError(f"its {len(message.data):,} bytes in rows of {step:,} are too few for {size}")
    rows = message.data[: step * message.height].reshape(message.height, step)[:, :row]
    return np.ascontiguousarray(rows).view(stored).reshape(message.height, message.width, channels)


def depth_values(message: Any) -> Num[np.ndarray, "H W"]:
    """The stored values of an Image, or of a CompressedImage that holds a PNG."""
    if not is_depth(message):
        raise InputError(f"its encoding is {encoding(message)}, not raw depth; record 16UC1 or 32FC1 images")
    if not _is_compressed(message):
        return _pixels(message, _DEPTH_TYPES[encoding(message)], 1)[..., 0]
    if "rvl" in message.format:
        raise InputError("RVL compression is not read; record the raw topic, or compressedDepth as PNG")
    data = message.data.tobytes()
    start = _COMPRESSED_DEPTH.size if "compresseddepth" in message.format.lower() else 0
    values = next(images.read_raw(io.BytesIO(data[start:])))
    if encoding(message) != "32fc1":
        return values
    _, scale, offset = _COMPRESSED_DEPTH.unpack_from(data)
    return np.divide(scale, values - offset, out=np.zeros(values.shape), where=(values > 0) & (values > offset))


def rgb(message: Any) -> UInt8[np.ndarray, "H W 3"]:
    """The picture in an Image or a CompressedImage."""
    if _is_compressed(message):
        return images.read_rgb(io.BytesIO(message.data.tobytes()))
    name = encoding(message)
    if name not in _RGB_CHANNELS:
        raise InputError(f"its encoding is {name}; colour is read as {', '.join(_RGB_CHANNELS)}, JPEG or PNG")
    return _pixels(message, "u1", len(name) - 1 if name != "mono8" else 1)[..., _RGB_CHANNELS[name]]
