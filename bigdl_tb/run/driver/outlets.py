"""A live run's summaries, and their writers."""

import threading
from collections.abc import Callable, Iterable

from bigdl_tb.run.driver.outlet import Outlet
from bigdl_tb.run.layout import SUMMARIES
from bigdl_tb.run.manifest import Resumes
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.fan_out import FanOut
from bigdl_tb.writer.patience import Patience


class Outlets(dict[str, Outlet]):
    """By name, each made on first use. All but `train` and `validation` share one writer."""

    def __init__(
        self,
        spec: RunSpec,
        patience: Patience,
        resume_step: int | None,
        warn: Callable[[str], None],
    ) -> None:
        self._spec, self.resume_step, self._warn = spec, resume_step, warn
        self._lock = threading.Lock()
        self.has_begun = False
        common = patience, spec.flush_millis
        suffix = f".{spec.id}"
        self._own = {name: Engine(spec.folder / name, *common, suffix=suffix) for name in SUMMARIES}
        self._shared = Engine(spec.folder, *common, suffix=suffix, make_sink=FanOut)
        self.engines = [*self._own.values(), self._shared]
        for engine in self.engines:
            engine.start()  # now, since no thread can start during exit
        self.open(SUMMARIES)

    def open(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self:
                self.__missing__(name)

    def __missing__(self, name: str) -> Outlet:
        with self._lock:
            if name not in self:
                outlet = Outlet(name, self._spec, self._own.get(name, self._shared), self._warn)
                self._resume(outlet)
                self[name] = outlet
            return self[name]

    def all(self) -> list[Outlet]:
        with self._lock:
            return list(self.values())

    def begin(self) -> None:
        """From now on they may write. Until then, a killed predecessor's points are recovered."""
        self.has_begun = True
        for outlet in self.all():
            self._resume(outlet)

    def resumes(self) -> Resumes:
        resumers = {outlet.name: outlet.resumer for outlet in self.all()}
        return Resumes(
            {name: each.step for name, each in resumers.items() if each.step is not None},
            {name: each.hidden for name, each in resumers.items() if each.hidden},
        )

    def _resume(self, outlet: Outlet) -> None:
        # Other summaries, such as a search's trials, have steps of their own.
        if self.resume_step is not None and outlet.name.partition("/")[0] in SUMMARIES:
            (outlet.resume if self.has_begun else outlet.resumer.resume)(self.resume_step)
