"""The cheapest pairing of rows with columns."""

import numpy as np
from jaxtyping import Float


def assign(cost: Float[np.ndarray, "rows columns"], limit: float) -> list[tuple[int, int]]:
    """The pairs of least total cost, where a row that stays single costs `limit`. NaN and infinity forbid a pair."""
    allowed = cost < limit
    if not allowed.any():
        return []
    cost = np.where(allowed, cost, np.inf)
    wishes = [(row, int(column)) for row, column in enumerate(cost.argmin(axis=1)) if allowed[row, column]]
    if len({column for _, column in wishes}) == len(wishes):
        return wishes
    from scipy.optimize import linear_sum_assignment  # slow to import, and only rivals need it

    rows, columns = cost.shape
    pairs = linear_sum_assignment(np.concatenate([cost, np.full((rows, rows), limit)], axis=1))
    return [(int(row), int(column)) for row, column in zip(*pairs, strict=True) if column < columns]
