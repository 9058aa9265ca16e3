"""Keeping one curve when a run logs steps that an earlier run in its folder has logged."""

from collections.abc import Callable

import numpy as np

from bigdl_tb.format.curve import Curve
from bigdl_tb.run.repair.rewrite import Curves
from bigdl_tb.storage.location import Location


class Resumer:
    """For one summary. It resumes where a tag starts at or below its old end."""

    def __init__(self, folder: Location, warn: Callable[[str], None]) -> None:
        self.step: int | None = None  # the lowest that was resumed from
        self.has_learned = False
        self._folder = folder
        self._warn = warn
        self._step_given = False
        self._earlier: Curves = {}  # with no values
        self._first_steps: dict[str, int] = {}

    def resume(self, step: int) -> None:
        self.step, self._step_given = step if self.step is None else min(step, self.step), True

    def learn(self, earlier: Curves) -> bool:
        """Take what earlier runs have left. Returns whether a resume is now called for."""
        self._earlier = {tag: Curve(c.steps, c.times, c.times) for tag, c in earlier.items()}
        self.has_learned, first_steps, self._first_steps = True, self._first_steps, {}
        ordered = sorted(first_steps, key=first_steps.__getitem__)
        return sum(self.sees(tag, first_steps[tag]) for tag in ordered) > 0

    def sees(self, tag: str, step: int) -> bool:
        """Take a step that this run logs. Returns whether it calls for a resume."""
        if tag in self._first_steps or (self.has_learned and tag not in self._earlier):
            return False
        self._first_steps[tag] = step
        if not self.has_learned:
            return False
        steps = self._earlier[tag].steps
        standing = steps if self.step is None else steps[steps < self.step]
        if not (standing >= step).any():
            return False
        if self._step_given:
            self._warn(
                f"{self._folder} has {tag!r} at step {step}, below resume_step={self.step}, "
                "so its earlier points there stand beside the new ones"
            )
            return False
        self.step = step
        self._warn(
            f"{self._folder} already has {tag!r} up to step {standing.max()}, so this run "
            f"resumes from step {step} and supersedes the earlier points. Pass resume_step= to "
            "say so, or another app_name to keep both"
        )
        return True

    def without_superseded(self, curves: Curves) -> Curves:
        """For a resume that comes after this run has logged past it. Times tell the runs apart."""
        assert self.step is not None
        curves = dict(curves)
        for tag in curves.keys() & self._earlier.keys():
            curve = curves[tag]
            gone = (curve.steps >= self.step) & np.isin(curve.times, self._earlier[tag].times)
            curves[tag] = curve.select(~gone)
        return curves
