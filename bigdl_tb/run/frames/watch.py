"""Passing a DataFrame's rows through the metrics, on their way to the user's action."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.types import StructField, StructType

from bigdl_tb.metrics.specs import Specs
from bigdl_tb.run.frames.rows import Accumulator, numbered
from bigdl_tb.run.reduce.passes import END
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.run.worker.identity import new_record
from bigdl_tb.run.worker.task_log import TaskLog

_SOURCE = "source"
# States are sent after a quarter of the time that the task has run, within these.
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 5.0


class _Pacer:
    """Sends from a thread, since Spark may leave a task's own waiting long between two batches."""

    def __init__(self, send: Callable[[], None], *, is_live: bool) -> None:
        self._send = send
        self._error: Exception | None = None
        self._lock, self._ended = threading.Lock(), threading.Event()
        if is_live:
            threading.Thread(target=self._pace, name="bigdl_tb watch", daemon=True).start()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._error:
                raise self._error
            yield

    def finish(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._ended.set()
        if kind in (None, GeneratorExit):
            with self.held():
                self._send()

    def _pace(self) -> None:
        started, pause = time.monotonic(), _LEAST_SECONDS
        while not self._ended.wait(pause):
            with self._lock:
                try:
                    if not self._ended.is_set():
                        self._send()
                except Exception as error:  # it must fail the task
                    self._error = error
                    return
            pause = min(max(_LEAST_SECONDS, (time.monotonic() - started) / 4), _MOST_SECONDS)


@dataclass(frozen=True)
class Watch:
    run: RunSpec
    summary: str
    specs: Specs
    places: list[int]
    id: str | None  # a stream needs none: each of its batches is an ordinary step

    def applied_to(self, frame: Any) -> Any:
        # In SQL text, since each Column object costs several calls to the JVM.
        rows, source = numbered(frame), "spark_partition_id()"
        names = [f"c{place}" for place in range(len(frame.columns))]
        if self.id:
            # Spark comes to this last partition only in an action that wants every row. The union
            # also stops it from working out `source` on the driver, as it would for local data.
            end = frame.sparkSession.sql(f"select {END} as {_SOURCE} from range(0, 1, 1, 1)")
            rows = rows.unionByName(end, allowMissingColumns=True)
            source = f"coalesce({_SOURCE}, {source})"
        # Taken here, a partition's number outlasts a later union or coalesce.
        rows = rows.selectExpr(*names, f"{source} as {_SOURCE}")
        fields = enumerate(frame.schema.fields)
        schema = [StructField(f"c{n}", f.dataType, f.nullable, f.metadata) for n, f in fields]
        return rows.mapInArrow(self._pass_on, StructType(schema)).toDF(*frame.columns)

    def _pass_on(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows, pacer, has_end = Accumulator(self.specs), None, False
        with contextlib.ExitStack() as block:
            for batch in batches:
                if len(batch) and batch[_SOURCE][-1].as_py() == END:
                    batch, has_end = batch.slice(0, len(batch) - 1), True
                if not len(batch):
                    continue
                if pacer is None:
                    log = block.enter_context(self._block(batch[_SOURCE][0].as_py()))
                    pacer = _Pacer(partial(self._send, log, rows), is_live=bool(self.id))
                    block.push(pacer.finish)
                with pacer.held():
                    rows.add([batch.column(place) for place in self.places])
                yield batch.select(range(batch.num_columns - 1))
        if has_end:
            with self._block(END):
                pass

    def _block(self, source: int) -> TaskLog:
        record = new_record(self.run, self.summary, None, source, None)
        record.watch, record.alone, record.parts = self.id, True, None
        return TaskLog(self.run, record)

    def _send(self, log: TaskLog, rows: Accumulator) -> None:
        batch = None if self.id else TaskContext.get().getLocalProperty("streaming.sql.batchId")  # type: ignore[union-attr]
        log._add_tallies(self.specs, rows.take(), int(batch or 0))
