"""Events from any writer, through protobuf."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from bigdl_tb.format.framing import HEADER_BYTES, Scan

_LEGACY_PLUGINS = {
    "simple_value": "scalars",
    "histo": "histograms",
    "image": "images",
    "audio": "audio",
}


def parse_event(data: bytes, start: int, length: int, found: Scan) -> Any:
    """The `Event` in a payload. One that holds none is added to the scan's damage."""
    try:
        return Event.FromString(data[start : start + length])
    except DecodeError:
        found.damage.append((start - HEADER_BYTES, start + length + 4))
        return Event()


def parse_events(data: bytes, found: Scan) -> Iterator[Any]:
    for start, length in zip(found.starts, found.lengths, strict=True):
        yield parse_event(data, start, length, found)


def tensor_array(tensor: Any) -> Any:
    from tensorboard.util.tensor_util import make_ndarray

    return make_ndarray(tensor)


class RunState:
    """What the earlier events of a folder say about the later ones."""

    def __init__(self) -> None:
        self._plugins: dict[str, str] = {}
        self._seen_start = False

    def resumes(self, event: Any) -> bool:
        """Whether this event supersedes the points from its step on, by TensorBoard's rule."""
        if not event.HasField("session_log") or event.session_log.status != SessionLog.START:
            return False
        seen, self._seen_start = self._seen_start, True
        return seen

    def values(self, event: Any) -> Iterator[tuple[str, str, Any]]:
        """Each `Summary.Value` of the event, with its plugin and its tag."""
        for value in event.summary.value:
            tag = value.tag or value.node_name
            plugin = _LEGACY_PLUGINS.get(value.WhichOneof("value"))
            if plugin is None:
                # TensorFlow 1 writes the metadata with a tag's first value only.
                if named := value.metadata.plugin_data.plugin_name:
                    self._plugins[tag] = named
                plugin = self._plugins.get(tag, "")
            yield plugin, tag, value
