"""What is kept of a step's distribution, and how far two of them lie apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.metrics.categories import Categories, aligned
from bigdl_tb.metrics.packing import pack, unpack
from bigdl_tb.metrics.ranks import Sample

Profile = Sample | Categories

_KINDS: dict[str, Any] = {"numbers": Sample, "categories": Categories}
_LEAST_SHARE = 1e-4  # or one empty bin would make the PSI infinite


def encode(profile: Profile) -> bytes:
    return pack(["numbers" if isinstance(profile, Sample) else "categories", *profile])


def distances(baseline: bytes, current: bytes) -> dict[str, float]:
    """Raises ValueError if they cannot be compared."""
    (old_kind, *old), (kind, *new) = unpack(baseline), unpack(current)
    if old_kind != kind:
        raise ValueError(f"it held {old_kind}, and now holds {kind}")
    before, now = _KINDS[kind](*old), _KINDS[kind](*new)
    if kind == "categories":
        return {"psi": _psi(*aligned(before, now))}
    values = np.concatenate([before.values, now.values])
    gaps = before.rows_up_to(values) / before.rows - now.rows_up_to(values) / now.rows
    return {"psi": _psi(*_in_deciles(before, now)), "ks": float(np.abs(gaps).max())}


def _in_deciles(before: Sample, now: Sample) -> list[NDArray[np.int64]]:
    cuts = before.cuts(10)
    # Where a tenth of the rows tie at the least value, a move below it needs a bin to show in.
    least = cuts[:1] if cuts[0] == before.values[0] else cuts[:0]
    return [
        np.diff(np.r_[0, each.rows_up_to(least, inclusive=False), each.rows_up_to(cuts), each.rows])
        for each in (before, now)
    ]


def _psi(before: NDArray[np.int64], now: NDArray[np.int64]) -> float:
    a, b = (np.maximum(counts / counts.sum(), _LEAST_SHARE) for counts in (before, now))
    return float(np.sum((b - a) * np.log(b / a)))
