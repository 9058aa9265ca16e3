import pytest

import bigdl_tb as tb
from bigdl_tb.run.logs import budget
from bigdl_tb.run.logs.executor_logs import ExecutorLogs
from bigdl_tb.storage.local import LocalStore
from bigdl_tb.storage.location import locate


def test_calls_keep_to_the_rate_after_a_seconds_worth(monkeypatch):
    now, store = [1000.0], LocalStore()
    monkeypatch.setattr(budget, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    paced, times = budget.Budget(store, 200), []
    for _ in range(1200):
        store.calls += 1
        now[0] += max(0, paced.pause())
        times.append(now[0] - 1000)
    assert (times[198], times[-1]) == (0, pytest.approx(5))


def test_a_poll_lists_live_workers_and_few_others_and_sees_one_wake(tmp_path, monkeypatch):
    def log(folder):
        monkeypatch.setattr("bigdl_tb.run.worker.worker_folder_name", lambda _: folder)
        with tb.Run(tmp_path, "app") as run, run.task():
            pass

    for number in range(12):
        log(f"2000000000.host.{number}")
    calls = []
    top = locate(tmp_path / "app/executors")
    logs = ExecutorLogs(top, pytest.fail, quiet_seconds=3600, pace=lambda: calls.append(1))
    assert len(list(logs.poll())) == 12
    for folder in logs._folders.values():
        folder.active -= 7200
    calls.clear()
    assert (list(logs.poll()), len(calls)) == ([], 3)
    log("2000000000.host.7")
    assert [name for name, _ in logs.poll()] == ["2000000000.host.7"]
