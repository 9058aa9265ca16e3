"""TensorBoard's own pages, made to stay below a path prefix."""

import io
import zipfile
from collections.abc import Callable
from typing import IO


def with_relative_fonts(open_assets: Callable[[], IO[bytes]]) -> Callable[[], IO[bytes]]:
    """TensorBoard asks for its fonts at the host's root, where a proxy has something else."""

    def open_mended() -> IO[bytes]:
        mended = io.BytesIO()
        with (
            open_assets() as file,
            zipfile.ZipFile(file) as old,
            zipfile.ZipFile(mended, "w") as new,
        ):
            for name in old.namelist():
                new.writestr(
                    name, old.read(name).replace(b"url(/font-roboto/", b"url(font-roboto/")
                )
        mended.seek(0)
        return mended

    return open_mended
