"""HDFS and ViewFS through hdfs-native, with no JVM.

Files are closed at rest, because this client cannot read the last block of an open file.
"""

import contextlib
import os
import posixpath
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from hdfs_native import Client, FileStatus, FileWriter, WriteOptions

from bigdl_tb.storage.deadline import Caller
from bigdl_tb.storage.hdfs_errors import explain
from bigdl_tb.storage.hdfs_login import as_tokens_name, demands_kerberos, is_secured, login_problem
from bigdl_tb.storage.store import LOG_BLOCK_BYTES, AppendRefusedError, Chunks, Entry, Store

T = TypeVar("T")

# An append that meets a stale replica hangs, and its file is at risk until it has been replaced.
_APPEND_SECONDS = 0.5
_DEFAULTS = {
    # Otherwise one dead DataNode of three fails every append.
    "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
    # Less than a call's deadline, so that a read gets to try a second DataNode.
    "dfs.client.socket-timeout": "8000",
}
# hdfs-native pools the connections of reads for 3 s, and a forked child hangs on each of them.
_POOLED_SECONDS = 3.1
_pooled_until = _reads_from = 0.0


class HdfsStore(Store):
    has_leases = True

    def __init__(self, url: str, settings: Mapping[str, object]) -> None:
        self._url = url
        self._settings = _DEFAULTS | {key: str(value) for key, value in settings.items()}
        self._caller = Caller(self._explain)
        self._append_caller = Caller(self._explain, _APPEND_SECONDS)
        self._client: Client | None = None
        self._client_url = url
        self._answered = self._needs_settings = False
        self._erasure_coded: set[str] = set()  # folders

    def stat(self, path: str) -> Entry:
        return _entry(self._call(lambda client, _: client.get_file_info(path)))

    def list(self, folder: str) -> list[Entry]:
        found = self._call(lambda client, _: list(client.list_status(folder)))
        self.calls += len(found) // 1000  # a listing comes in pages
        if len(found) == 1 and found[0].path == folder:
            raise NotADirectoryError(f"{folder} is a file")
        return [_entry(status) for status in found]

    def read(self, path: str, start: int, end: int) -> bytes:
        def read(client: Client, _: threading.Event) -> bytes:
            global _pooled_until
            file = client.read(path)
            length = min(end, len(file)) - start  # reading past the end panics
            data = file.read_range(start, length) if length > 0 else b""
            _pooled_until = time.monotonic() + _POOLED_SECONDS
            return data

        if (wait := _reads_from - time.monotonic()) > 0:
            time.sleep(wait)
        return self._call(read, end - start)

    def create(self, path: str, data: bytes) -> None:
        options = WriteOptions(block_size=LOG_BLOCK_BYTES)
        self.calls += 3
        # Only the refusal of hsync shows that a file is erasure-coded. It is closed all the same.
        try:
            self._call(
                lambda client, late: _fill(client.create(path, options), [data], late, True),
                len(data),
            )
        except AppendRefusedError:
            self._erasure_coded.add(posixpath.dirname(path))

    def append(self, path: str, data: bytes) -> None:
        if posixpath.dirname(path) in self._erasure_coded:
            raise AppendRefusedError("each append to an erasure-coded file takes new blocks")
        self.calls += 3
        self._append_caller.call(
            lambda late: _fill(self._connected().append(path), [data], late, True), len(data)
        )

    def seal(self, path: str) -> int:
        # Recovery waits for a DataNode's heartbeat, and asking too often can restart it.
        for pause in (0.25, 0.5, 0.5, 1, 2, 4):
            if self._call(lambda client, _: client.recover_lease(path)):
                return self.stat(path).size
            time.sleep(pause)
        raise OSError("HDFS is still recovering the file after an interrupted write")

    def put(self, path: str, chunks: Chunks) -> None:
        temporary = posixpath.join(posixpath.dirname(path), f".{os.urandom(8).hex()}.tmp")
        size = sum(map(len, chunks))
        options = WriteOptions(block_size=LOG_BLOCK_BYTES if size < LOG_BLOCK_BYTES else None)

        def put(client: Client, late: threading.Event) -> None:
            try:
                _fill(client.create(temporary, options), chunks, late)
                if late.is_set():
                    raise TimeoutError
                client.rename(temporary, path, overwrite=True)
            except Exception:
                clean_up()
                raise

        def clean_up() -> None:
            with contextlib.suppress(Exception):
                self._connected().delete(temporary)

        self.calls += 3
        try:
            self._call(put, size)
        except TimeoutError:
            # A write to a dead DataNode may never return, and its open file holds quota.
            with contextlib.suppress(RuntimeError):  # no thread starts during exit
                threading.Thread(target=clean_up, name="bigdl_tb.storage", daemon=True).start()
            raise

    def delete(self, path: str) -> None:
        self._call(lambda client, _: client.delete(path))

    def _call(self, work: Callable[[Client, threading.Event], T], size: int = 0) -> T:
        self.calls += 1
        if not self._needs_settings:
            try:
                result = self._caller.call(lambda late: work(self._connected(), late), size)
            except TimeoutError:
                plain = not self._answered and not is_secured(self._settings)
                if not (plain and demands_kerberos(self._url, self._settings)):
                    raise
                self._needs_settings = True
            else:
                self._answered = True
                return result
        raise PermissionError(
            f"{self._url} demands Kerberos, but hadoop.security.authentication is not set to "
            "kerberos here: set HADOOP_CONF_DIR to the cluster's settings"
        )

    def _connected(self) -> Client:
        if self._client is None:
            self._client_url, settings = as_tokens_name(self._url, self._settings)
            self._client = Client(self._client_url, settings)
        return self._client

    def _explain(self, error: BaseException) -> OSError:
        problem = login_problem(str(error), self._client_url)
        return PermissionError(problem) if problem else explain(error)


def _entry(status: FileStatus) -> Entry:
    name = posixpath.basename(status.path)
    return Entry(name, status.length, status.isdir, status.modification_time / 1000)


def _fill(file: FileWriter, chunks: Chunks, late: threading.Event, sync: bool = False) -> None:
    with file:
        # A frozen NameNode may open the file long after its caller has written these bytes
        # again. From here on, `seal` cuts this write off instead.
        if late.is_set():
            return
        for chunk in chunks:
            file.write(chunk)
        if sync:
            file.hsync()


def _wait_out_the_pool() -> None:
    global _reads_from
    _reads_from = _pooled_until


os.register_at_fork(after_in_child=_wait_out_the_pool)
