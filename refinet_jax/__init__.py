"""Metric 3D human pose from a depth camera."""
