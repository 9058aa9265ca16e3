"""`run.train` and `run.validation`."""

from time import time
from typing import Any

from bigdl_tb.format.checks import check_number, check_step, check_tag
from bigdl_tb.format.scalars import encode_scalar
from bigdl_tb.format.wire import as_single
from bigdl_tb.run.driver import Driver
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.patience import Patience
from bigdl_tb.writer.summaries import Summary, TrainSummary, ValidationSummary


class _RunSummary(Summary):
    """Shares its one writer with the aggregated points. On a worker it can only be read."""

    def __init__(self, spec: RunSpec, driver: Driver | None, keeps_alive: object) -> None:
        self._maybe_driver = driver
        self._keeps_alive = keeps_alive
        self._closed = False
        if driver:
            self._engine = driver.summaries[self._FOLDER].engine
        else:
            self._engine = Engine(spec.folder / self._FOLDER, Patience())
        self._engines = (self._engine,)

    def add_scalar(self, tag: str, value: Any, step: Any) -> None:
        if self._writable().summaries[self._FOLDER].watching:
            tag, value, step = check_tag(tag), check_number(value), check_step(step)
            self._put(tag, step, encode_scalar(tag, value, step, time()), 1)
        else:
            self._engine.add_scalar(tag, value, step, time())

    def read_scalar(self, tag: str) -> list[list[Any]]:
        """The points as closing the run now would leave them. It settles nothing."""
        tag, driver = check_tag(tag), self._maybe_driver
        if driver is None or driver.forked or driver.closed:
            return self._read_scalar(tag)
        driver.flush(settle=False)
        unwritten = driver.preview(self._FOLDER, tag)
        driver.flush_summaries()  # what has settled before the preview is then on storage
        rows = [row for row in self._read_scalar(tag) if row[0] not in unwritten]
        for point in unwritten.values():
            if point and isinstance(point.value, float):
                rows.append([point.step, as_single(point.value), point.wall_time])
        return sorted(rows, key=lambda row: row[0])

    def flush(self) -> None:
        """Wait until the driver's own points are in storage. `run.flush()` also settles steps."""
        self._driver().flush_summaries()

    def close(self) -> None:
        """Refuse further points from the driver. The workers' are written until the run closes."""
        self.flush()
        self._closed = True

    def _put(self, tag: str, first_step: int, records: bytes, count: int) -> None:
        self._writable().summaries[self._FOLDER].put(tag, first_step, records, count)

    def _writable(self) -> Driver:
        driver = self._driver()
        if self._closed or driver.closed:
            raise ValueError(f"the summary {self.path} is closed")
        return driver

    def _driver(self) -> Driver:
        if self._maybe_driver is None or self._maybe_driver.forked:
            raise ValueError(
                f"run.{self._FOLDER} belongs to the driver: on a worker, log with "
                f'`with run.task("{self._FOLDER}") as log:`'
            )
        return self._maybe_driver


class RunTrainSummary(_RunSummary, TrainSummary):
    def get_summary_trigger(self, name: str) -> Any:
        self._driver()  # triggers do not travel, and the defaults would mislead
        return super().get_summary_trigger(name)


class RunValidationSummary(_RunSummary, ValidationSummary):
    pass
