"""Object stores, and whatever else fsspec reaches. They take whole files only."""

import contextlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import fsspec
from fsspec.asyn import AsyncFileSystem

from bigdl_tb.storage.deadline import Caller
from bigdl_tb.storage.secrets import MASK, URI_PASSWORD, StorageOptions
from bigdl_tb.storage.store import Chunks, Entry, Store


class ObjectStore(Store):
    grows = False

    def __init__(self, root: str, options: StorageOptions) -> None:
        given = dict(options)
        password = given.pop(URI_PASSWORD, None)
        self._root = root.replace(f":{MASK}@", f":{password}@" if password else "@")
        self._caller = Caller(partial(_explain, options))
        # fsspec's caches would hide new files, and hand a forked child its parent's connections.
        uncached = {"skip_instance_cache": True, "use_listings_cache": False}
        try:
            self._fs = fsspec.core.url_to_fs(self._root + "/", **uncached | given)[0]
        except Exception as error:  # some file systems log in here
            if isinstance(error, ValueError | TypeError):
                raise ValueError(f"cannot open {root}: {_explain(options, error)}") from None
            raise _explain(options, error) from None
        # fsspec's own `find` lists folder by folder, and passes over one that fails.
        self.lists_flat = getattr(type(self._fs), "_find", None) not in (
            None,
            AsyncFileSystem._find,
        )

    def stat(self, path: str) -> Entry:
        return _entry(self._caller.call(lambda _: self._fs.info(self._root + path)))

    def list(self, folder: str) -> list[Entry]:
        self.calls += 1
        found = self._caller.call(lambda _: self._fs.ls(self._root + folder, detail=True))
        inside = [info for info in found if not info["name"].endswith("/")]  # folder markers
        if len(inside) == 1 and inside[0]["name"].endswith(folder) and not self.stat(folder).is_dir:
            raise NotADirectoryError(f"{folder} is a file")
        return [_entry(info) for info in inside]

    def walk(self, folder: str) -> Iterator[tuple[str, Sequence[Entry]]]:
        # One flat listing, instead of a request for each folder.
        top = self._caller.call(lambda _: self._fs.info(self._root + folder))["name"].rstrip("/")
        found = self._caller.call(lambda _: self._fs.find(self._root + folder, detail=True))
        self.calls += 3 + len(found) // 1000  # a listing comes in pages
        folders = defaultdict(list)
        for name, info in found.items():
            if not name.endswith("/"):
                folders[posixpath.dirname(name)[len(top) :].strip("/")].append(_entry(info))
        return iter(folders.items())

    def read(self, path: str, start: int, end: int) -> bytes:
        self.calls += 1

        def read(_: object) -> bytes:
            try:
                return bytes(self._fs.cat_file(self._root + path, start=start, end=end))
            except OSError:
                # A range that begins past the end is an error over HTTP.
                if self._fs.size(self._root + path) <= start:
                    return b""
                raise

        # An empty range is an invalid one, which S3 answers with the whole file.
        return self._caller.call(read, end - start) if start < end else b""

    def put(self, path: str, chunks: Chunks) -> None:
        data = b"".join(chunks)

        def put(_: object) -> None:
            try:
                self._fs.pipe_file(self._root + path, data)
            except FileNotFoundError:
                if self._fs.async_impl:
                    raise  # an object store: a missing bucket is not ours to make
                self._fs.makedirs(self._root + posixpath.dirname(path), exist_ok=True)
                self._fs.pipe_file(self._root + path, data)

        self._caller.call(put, len(data))

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._caller.call(lambda _: self._fs.rm_file(self._root + path))


def _entry(info: Mapping[str, Any]) -> Entry:
    name = posixpath.basename(info["name"].rstrip("/"))
    return Entry(name, info.get("size") or 0, info["type"] == "directory", 0.0)


def _explain(options: StorageOptions, error: BaseException) -> OSError:
    text = options.scrub(str(error))
    if options.withheld:
        text += (
            f" (this process used its own credentials, because the secret storage options "
            f"{', '.join(options.withheld)} are not pickled and did not reach it, as under "
            "Spark Connect: give the workers credentials of their own)"
        )
    for kind in (FileNotFoundError, PermissionError, NotADirectoryError):
        if isinstance(error, kind):
            return kind(text)
    return OSError(f"{type(error).__name__}: {text}")
