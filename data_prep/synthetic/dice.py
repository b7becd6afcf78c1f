"""Single random numbers, which the standard library draws several times faster than NumPy."""

import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Dice(random.Random):
    """A random stream named by its key. `arrays` draws whole arrays from it."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.arrays = np.random.default_rng(self.getrandbits(64))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def within(self, limit: float) -> float:
        return self.uniform(-limit, limit)

    def sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def color(self, low: float = 0.1, high: float = 0.9) -> tuple[float, float, float]:
        grey = self.uniform(low, high)
        return grey * self.uniform(0.6, 1.1), grey * self.uniform(0.7, 1.0), grey * self.uniform(0.6, 1.1)
