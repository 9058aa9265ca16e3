"""What becomes of a summary's earlier points when a run logs their steps again."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.checks import MAX_STEP
from bigdl_tb.format.curve import Curve
from bigdl_tb.run.reduce.attempts import Span, joined
from bigdl_tb.run.repair.rewrite import Curves, hidden_by, latest_at_each_step
from bigdl_tb.storage.location import Location

_NAMED_TAGS = 5


class Resumer:
    """A tag that starts at or below its old end hides all tags' earlier points, up to that end."""

    def __init__(self, folder: Location, warn: Callable[[str], None]) -> None:
        self.step: int | None = None  # the lowest that the user has resumed from
        self.hidden: list[Span] = []  # by resumes that were worked out
        self.ends: dict[str, int] = {}  # no earlier point of a tag lies beyond
        self.wants: Literal["ends", "points", None] = "ends"  # to know of the earlier runs
        self.owed = 0  # grows with each cause to write the summary again
        self._folder = folder
        self._warn = warn
        self._earlier: Curves | None = None  # with no values
        self._first_steps: dict[str, int] = {}

    def resume(self, step: int) -> None:
        self.step = step if self.step is None else min(step, self.step)

    def learn_ends(self, ends: dict[str, int]) -> None:
        self.ends, self.wants = ends, None
        if any(hidden_by(ends, tag, step) for tag, step in self._first_steps.items()):
            self.wants = "points"

    def learn(self, earlier: Curves) -> None:
        self._earlier = {tag: Curve(c.steps, c.times, c.times) for tag, c in earlier.items()}
        self.ends, self.wants = ends_of(earlier), None
        for tag in sorted(self._first_steps, key=self._first_steps.__getitem__):
            self.owed += self._hides(tag, self._first_steps[tag]) is not None

    def sees(self, tag: str, steps: Span, first: int | None, highest: int) -> bool:
        """Take what this run logs, after steps up to `highest`. Returns whether to resume now."""
        if first is None or tag in self._first_steps:
            return False
        self._first_steps[tag] = first
        if self._earlier is None:
            if self.wants is None and hidden_by(self.ends, tag, first):
                self.wants = "points"
            return False
        if (span := self._hides(tag, first)) is None:
            return False
        # A resume supersedes every later step of every tag, this run's own points included.
        spares_none = all(
            not self._stands(c.steps[c.steps > span[1]]).any() for c in self._earlier.values()
        )
        self.owed += not (spares_none and highest < first)
        return spares_none and highest < first

    def applied_to(self, curves: Curves) -> Curves:
        """Without what is hidden. Wall times tell the runs apart."""
        curves = dict(curves)
        for tag, earlier in (self._earlier or {}).items():
            if curve := curves.get(tag):
                gone = ~self._stands(curve.steps) & np.isin(curve.times, earlier.times)
                curves[tag] = curve.select(~gone)
        return curves

    def _stands(self, steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        stands = np.ones(len(steps), bool)
        for first, last in self.hidden + ([] if self.step is None else [(self.step, MAX_STEP)]):
            stands &= (steps < first) | (steps > last)
        return stands

    def _hides(self, tag: str, step: int) -> Span | None:
        if not self._earlier or not (span := hidden_by(self.ends, tag, step)):
            return None
        if self.step is not None:
            steps = self._earlier[tag].steps
            if not (self._stands(steps) & (steps >= step)).any():
                return None
            self._warn(
                f"{self._folder} has {tag!r} at step {step}, below resume_step={self.step}, "
                "so its earlier points there stand beside the new ones"
            )
            return None
        if any(first <= step and span[1] <= last for first, last in self.hidden):
            return None
        if not any(first <= step <= last for first, last in self.hidden):
            self._warn(
                f"{self._folder} already has {tag!r} up to step {span[1]}, so this run resumes "
                f"from step {step} and hides {self._described(span)}. Pass resume_step= to say "
                'so, on_rerun="replace" to replace only the steps that are logged again, or '
                "another app_name to keep both"
            )
        self.hidden = [*self.hidden, span]
        return span

    def _described(self, span: Span) -> str:
        counts = {
            tag: int(np.sum(self._stands(c.steps) & (c.steps >= span[0]) & (c.steps <= span[1])))
            for tag, c in sorted((self._earlier or {}).items())
        }
        tags = [f"{count:,} of {tag!r}" for tag, count in counts.items() if count]
        more = f", and those of {len(tags) - _NAMED_TAGS:,} more tags" * (len(tags) > _NAMED_TAGS)
        total = sum(counts.values())
        return f"{total:,} earlier point{'s' * (total > 1)} ({', '.join(tags[:_NAMED_TAGS])}{more})"


class Replacer(Resumer):
    """For `on_rerun="replace"`: a point replaces only that of its own tag and step."""

    def __init__(self, folder: Location, warn: Callable[[str], None]) -> None:
        super().__init__(folder, warn)
        self._logged: dict[str, Span] = {}

    def learn_ends(self, ends: dict[str, int]) -> None:
        self.ends, self.wants = ends, None
        self.owed += any(hidden_by(ends, tag, steps[0]) for tag, steps in self._logged.items())

    def learn(self, earlier: Curves) -> None:
        self.learn_ends(ends_of(earlier))

    def sees(self, tag: str, steps: Span, first: int | None, highest: int) -> bool:
        # Also a step that is new, but out of order: TensorBoard would drop the later ones.
        logged, before = self._logged.get(tag), steps[0] - 1
        end = max(self.ends.get(tag, before), logged[1] if logged else before)
        self.owed += steps[0] <= end or first not in (None, steps[0])
        self._logged[tag] = joined(logged, steps)
        return False

    def applied_to(self, curves: Curves) -> Curves:
        logged = dict(self._logged)
        return {
            t: latest_at_each_step(c, logged[t]) if t in logged else c for t, c in curves.items()
        }


def ends_of(curves: Curves) -> dict[str, int]:
    return {tag: int(curve.steps[-1]) for tag, curve in curves.items() if len(curve.steps)}
