"""Fuzzes the parsers: `make fuzz`. What it finds belongs in test_fuzz_findings.py."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bigdl_tb"]):
    import bigdl_tb as tb
    from bigdl_tb.format import fast_scan, framing
    from tests.format.parser_checks import check_everything, payloads

from tests.format.test_decoder import KINDS, Event, value


def seeds(folder):
    with tb.Run(folder, "app", resume_step=1) as run, run.task(parts=1) as log:
        log.add_scalar("Loss", 0.5, 300)
        log.add_histogram("h", [1, 2], 1)
    for file in Path(folder).rglob("*tfevents*"):
        yield (data := file.read_bytes())
        yield b"|".join(payloads(data, framing.scan(data)))
    for kind in KINDS:
        event = Event(wall_time=1.5, step=200, summary={"value": [value("a", kind, 0.25)]})
        yield b"|".join([event.SerializeToString()] * 2)


if __name__ == "__main__":
    fast_scan.LEAST_BYTES = 12
    with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(logs)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], check_everything)
        atheris.Fuzz()
