"""TensorBoard in a notebook's cell."""

import os
import threading
from html import escape

from bigdl_tb.board.cell import Output
from bigdl_tb.board.server import Server
from bigdl_tb.format.checks import check_positive
from bigdl_tb.run.run import Run
from bigdl_tb.run.spec import resolve_log_dir
from bigdl_tb.storage.location import Options, PathArg

# Only the browser knows Jupyter's base URL, and can ask whether jupyter-server-proxy is there.
_FIND_PROXY = """<script>(async () => {
  const box = document.getElementById("%(id)s");
  const [frame, link] = box.children;
  const config = JSON.parse(document.getElementById("jupyter-config-data")?.textContent ?? "{}");
  const base = config.baseUrl ?? document.body.dataset.baseUrl;
  if (base) {
    const proxied = `${base}proxy/%(port)d/`;
    const answer = await fetch(`${proxied}data/environment`).catch(() => null);
    if (answer?.ok) link.href = proxied;
  }
  frame.src = link.href;
})()</script>"""

_lock = threading.Lock()
_servers: dict[tuple[int, str, str, str], Server] = {}


def show(
    path: PathArg | Run | None = None, *, height: int = 800, storage_options: Options = None
) -> str:
    """Serve TensorBoard on loopback until this process ends, and return its URL.

    A notebook shows it in the cell. `path` is a folder or a `Run`, and defaults as `Run`'s does.
    """
    height = check_positive(height, "height")
    proxy = _proxy_url()
    top = path._spec.folder if isinstance(path, Run) else resolve_log_dir(path, storage_options)
    key = os.getpid(), top.root, top.path, repr(sorted(top.options.items()))
    with _lock:
        if key not in _servers:
            _servers[key] = Server(top, ["--host=127.0.0.1", "--port=0"])
            _servers[key].start()
        port = _servers[key].port
    url = (proxy or "http://127.0.0.1:%PORT%/").replace("%PORT%", str(port))
    name = f"bigdl-tb-{os.urandom(8).hex()}"
    source = f'src="{escape(url)}" ' if proxy else ""
    html = (
        f'<div id="{name}">'
        f'<iframe {source}title="TensorBoard" width="100%" height="{height}" frameborder="0">'
        f'</iframe><a href="{escape(url)}" target="_blank">Open TensorBoard in a new tab</a></div>'
    )
    if not proxy:
        html += _FIND_PROXY % {"id": name, "port": port}
    return Output.shown(url, {"text/html": html, "text/plain": url})


def _proxy_url() -> str | None:
    if url := os.environ.get("TENSORBOARD_PROXY_URL", "").strip():
        if "%PORT%" not in url:
            raise ValueError(f"TENSORBOARD_PROXY_URL needs %PORT%, as in /proxy/%PORT%/: {url!r}")
        # TensorBoard's links are relative, so they would lose the last part without the slash.
        path, mark, query = url.partition("?")
        return f"{path.rstrip('/')}/{mark}{query}"
    if hub := os.environ.get("JUPYTERHUB_SERVICE_PREFIX", "").strip():
        return f"{hub.rstrip('/')}/proxy/%PORT%/"
    return None
