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
    rows, columns = cost.shape
    owners = _hungarian(np.concatenate([cost, np.full((rows, rows), limit)], axis=1))
    return sorted((row, column) for column, row in enumerate(owners[:columns]) if row >= 0)


def _hungarian(cost: Float[np.ndarray, "rows columns"]) -> list[int]:
    """Each column's row, or -1. Rows join one by one, each along the shortest path to a free column."""
    rows, columns = cost.shape
    owner, price = np.full(columns, -1), np.zeros(columns)
    for row in range(rows):
        distance, before, done = cost[row] - price, np.full(columns, -1), np.zeros(columns, bool)
        while (rival := owner[column := int(np.where(done, np.inf, distance).argmin())]) >= 0:
            done[column] = True
            reduced = cost[rival] - price
            onward = distance[column] + reduced - reduced[column]
            shorter = ~done & (onward < distance)
            distance[shorter], before[shorter] = onward[shorter], column
        price[done] += distance[done] - distance[column]
        while before[column] >= 0:
            owner[column], column = owner[before[column]], before[column]
        owner[column] = row
    return owner.tolist()
