"""Synthetic people: dressed bodies in rooms, seen through imperfect depth sensors."""

from data_prep.synthetic.clips import demo_clip
from data_prep.synthetic.people import SyntheticPeople

__all__ = ["SyntheticPeople", "demo_clip"]
