"""The XGBoost callback. Every worker has the same, all-reduced metrics, so one logs them."""

import sys
import traceback
import warnings
from contextlib import ExitStack
from typing import Any

from xgboost import collective
from xgboost.callback import TrainingCallback

from bigdl_tb.run.run import Run
from bigdl_tb.run.worker.task_log import TaskLog

# Outside Spark a process is one attempt, so a second fit would be averaged with the first.
_local_fits: set[tuple[str, str]] = set()


class RoundLogger(TrainingCallback):
    def __init__(self, run: Run, prefix: str) -> None:
        super().__init__()
        self._run, self._prefix = run, prefix
        self._logs: dict[str, TaskLog] = {}
        self._blocks = ExitStack()
        self._history: Any = {}
        self._logged: dict[tuple[str, str], int] = {}
        self._active = False

    def before_training(self, model: Any) -> Any:
        spec = self._run._current_spec()
        self._active = collective.get_rank() == 0 and not spec.closed
        if spec.closed:
            text = f"this fit is not logged: the run in {spec.folder} is closed"
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        elif self._active and not _in_spark_task():
            if (spec.id, self._prefix) in _local_fits:
                raise ValueError(
                    "this run already has a fit under these tags: "
                    "pass xgboost_callback(run, name=...) with a new name"
                )
            _local_fits.add((spec.id, self._prefix))
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._history = evals_log  # XGBoost goes on adding to this one
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if self._active:
            self._log_new_rounds()
        return False

    def after_training(self, model: Any) -> Any:
        with self._blocks:
            if self._active:
                self._log_new_rounds()  # a callback that stops the fit hides its round from us
        self._logs, self._logged, self._history = {}, {}, {}
        return model

    def _log_new_rounds(self) -> None:
        for data, metrics in self._history.items():
            log = self._log("train" if data in ("train", "training") else "validation")
            group = "" if data in ("train", "training", "validation") else f"{data}/"
            for metric, scores in metrics.items():
                for step in range(self._logged.get((data, metric), 0), len(scores)):
                    score = scores[step]
                    mean = score[0] if isinstance(score, tuple) else score  # from xgboost.cv
                    log.add_scalar(f"{self._prefix}{group}{metric}", mean, step)
                self._logged[data, metric] = len(scores)

    def _log(self, summary: str) -> TaskLog:
        if summary not in self._logs:
            # A fixed key, since a retry may give rank 0 to another partition.
            block = self._run.task(summary, dataset=f"{self._prefix}xgboost", key=0, parts=1)
            self._logs[summary] = self._blocks.enter_context(block)
        return self._logs[summary]

    def __reduce__(self) -> tuple[Any, ...]:
        # xgboost.spark pickles callbacks into a saved model, and has no hook to prevent it.
        # The run's storage options may hold secrets, so a callback that does nothing goes there.
        if any(frame.f_code.co_name == "saveMetadata" for frame, _ in traceback.walk_stack(None)):
            return TrainingCallback, ()
        return RoundLogger, (self._run, self._prefix)


def _in_spark_task() -> bool:
    contexts = sys.modules.get("pyspark.taskcontext")
    return bool(contexts and contexts.TaskContext.get())
