"""The training job's flags for checkpoints and metrics, where they need no Spark."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from training_flags import parse_args
from training_state import exported_metrics


@pytest.fixture
def taken_port():
    """Ours, and refusing connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_a_failed_job_still_pushes():
    pushed = {}

    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self):
            pushed[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        gateway = f"127.0.0.1:{server.server_port}"
        with pytest.raises(KeyError), exported_metrics(None, gateway, "digits"):
            raise KeyError
    families = text_string_to_metric_families(pushed["/metrics/job/digits"])
    assert "bigdl_tb_writer_written_events" in {family.name for family in families}


@pytest.mark.parametrize("gateway", ["127.0.0.1:{}", "http://127.0.0.1:{}x"])
def test_a_failed_push_is_only_warned_of(gateway, taken_port, capsys):
    with exported_metrics(None, gateway.format(taken_port), "digits"):
        pass
    assert "nothing reached --pushgateway" in capsys.readouterr().err


def test_a_taken_port_is_named(taken_port):
    refusal = pytest.raises(SystemExit, match=f"--metrics-port.*{taken_port}")
    with refusal, exported_metrics(taken_port, None, "digits"):
        pass


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--checkpoint-every 5", "must be given with --checkpoint-dir"),
        ("--checkpoint-dir saved --checkpoint-every 0", "--checkpoint-every must be above 0"),
        ("--metrics-port 70000", "--metrics-port must be from 0 to 65535"),
    ],
)
def test_bad_flags_are_refused(flags, message, capsys):
    with pytest.raises(SystemExit):
        parse_args(flags.split())
    assert message in capsys.readouterr().err
