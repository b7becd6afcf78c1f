"""Poses out, in the format that a file's extension names."""

from refinet_jax.outputs.writer import EXTENSIONS, PoseWriter

__all__ = ["EXTENSIONS", "PoseWriter"]
