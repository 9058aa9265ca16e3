"""An even sample of a growing series, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Samples(NamedTuple):
    """Every `stride`-th point, and the last. It never changes, so readers need no lock."""

    numbers: NDArray[np.int64]  # each point's place in the whole series
    steps: NDArray[np.int64]
    times: NDArray[np.float64]
    values: NDArray[Any]
    stride: int = 1

    @classmethod
    def empty(cls, dtype: type) -> "Samples":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, dtype))

    def extended(self, steps: Any, times: Any, values: Any, least: int) -> "Samples":
        """Keeps between `least` and twice as many points; with 0, all."""
        first = int(self.numbers[-1]) + 1 if len(self.numbers) else 0
        count, stride = first + len(steps), self.stride
        while least and count > 2 * least * stride:
            stride *= 2
        old = self.numbers % stride == 0
        new = np.append(np.arange(-first % stride, len(steps) - 1, stride), len(steps) - 1)
        return Samples(
            np.append(self.numbers[old], first + new),
            np.append(self.steps[old], steps[new]),
            np.append(self.times[old], times[new]),
            np.append(self.values[old], values[new]),
            stride,
        )

    def select(self, rows: Any) -> "Samples":
        return Samples(
            self.numbers[rows], self.steps[rows], self.times[rows], self.values[rows], self.stride
        )

    def at_most(self, count: int | None) -> "Samples":
        """With the last point, and the first if there is room."""
        if not count or len(self.steps) <= count:
            return self
        rows = np.linspace(len(self.steps) - 1, 0, count).round().astype(np.intp)
        return self.select(rows[::-1])
