"""A real HDFS on loopback: a NameNode and three DataNodes, each in a JVM of its own.

`python -m tests.cluster.hdfs start|stop` keeps one running in build/hdfs.
"""

import argparse
import contextlib
import getpass
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tests.cluster.jars import BUILD, HERE, hadoop_classpath
from tests.cluster.process import Server
from tests.cluster.tools import find_java

HOST = "127.0.0.1"
DATANODES = 3
# A DataNode sets aside a whole block for each open file. With 2 GB free the tests' writes were
# refused, and HDFS said only that its nodes were "excluded".
_LEAST_FREE_GB = 4

_NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
_DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
_JVM_OPTIONS = (
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    f"-Dlog4j.configuration={(HERE / 'log4j.properties').as_uri()}",
)
# A proxy from the environment could not reach our loopback.
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class HdfsCluster:
    """A cluster whose data, settings, logs and ports live in `folder`, and survive restarts."""

    def __init__(self, folder: str | os.PathLike[str], *, full_speed: bool = False) -> None:
        # The optimising compiler slows the start, but benchmarks want what production has.
        self._compiler = f"-XX:TieredStopAtLevel={4 if full_speed else 1}"
        self.folder = Path(folder).resolve()
        self.conf_dir = self.folder / "conf"
        self.conf_dir.mkdir(parents=True, exist_ok=True)
        self._ports = _kept_ports(self.folder / "ports.json")
        self.uri = f"hdfs://{self._address('rpc')}"
        self.http_uri = f"http://{self._address('http')}"
        self._namenode = Server(self.folder, "namenode")
        self._datanodes = [Server(self.folder, f"datanode{i}") for i in range(DATANODES)]

    def __enter__(self) -> "HdfsCluster":
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start whatever is not running, and return once files can be written."""
        self._write_settings()
        try:
            if not (self.folder / "name" / "current").exists():
                self._run(_NAMENODE, "-format", "-nonInteractive")
            self._launch(self._namenode, _NAMENODE)
            for index in range(DATANODES):
                self._launch_datanode(index)
            self.wait_healthy()
            # Like /tmp, so that any user can log here while permissions stay on.
            user = getpass.getuser()
            query = {"op": "SETPERMISSION", "permission": "1777", "user.name": user}
            self._http("/webhdfs/v1/", query, method="PUT")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End every server. The files stay."""
        for server in (*self._datanodes, self._namenode):
            server.kill()

    def kill_datanode(self, index: int) -> bool:
        """Crash a DataNode, if it runs. The NameNode lists it as live for up to 15 s more."""
        return self._datanodes[index].kill()

    def start_datanode(self, index: int, *, wait: bool = True) -> None:
        """Start a killed DataNode, and wait until it serves."""
        self._launch_datanode(index)
        if wait:
            self.wait_healthy()

    def kill_namenode(self) -> bool:
        return self._namenode.kill()

    def start_namenode(self, *, wait: bool = True) -> None:
        """Start a killed NameNode, and wait until it has left safe mode."""
        self._launch(self._namenode, _NAMENODE)
        if wait:
            self.wait_healthy()

    def restart_namenode(self) -> None:
        self.kill_namenode()
        self.start_namenode()

    def freeze_namenode(self) -> None:
        """Make the NameNode accept connections and never answer, as in a long GC pause."""
        self._namenode.send(signal.SIGSTOP)

    def thaw_namenode(self) -> None:
        self._namenode.send(signal.SIGCONT)

    def wait_healthy(self, timeout: float = 180) -> None:
        """Wait until safe mode is off, and every DataNode that was not killed is in service."""
        deadline = time.monotonic() + timeout
        while True:
            for server in (self._namenode, *self._datanodes):
                if server.started and not server.running:
                    raise RuntimeError(f"{server.name} has died:\n{server.log_tail()}")
            try:
                problem = self._problem()
            except (OSError, LookupError) as error:
                problem = f"a server does not answer yet ({error!r})"
            if problem is None:
                return
            if time.monotonic() > deadline:
                raise TimeoutError(f"After {timeout} s, {problem}. See the logs in {self.folder}")
            time.sleep(0.2)

    def admin(self, *args: str) -> str:
        """Run `hdfs dfsadmin`, and return what it printed."""
        return self._run("org.apache.hadoop.hdfs.tools.DFSAdmin", *args)

    def ec(self, *args: str) -> str:
        """Run `hdfs ec`, and return what it printed."""
        return self._run("org.apache.hadoop.hdfs.tools.ECAdmin", *args)

    def jmx(self, bean_query: str) -> list[dict[str, Any]]:
        """Return the NameNode's beans that match, as for `Hadoop:service=NameNode,name=*`."""
        return self._beans(bean_query, "http")

    def open_files(self, path: str = "/") -> list[str]:
        """Return the files that are open for writing under `path`, which may be a URI."""
        path = path.removeprefix(self.uri) or "/"
        query = {"ugi": getpass.getuser(), "path": path, "openforwrite": "1", "files": "1"}
        report = self._http("/fsck", query).decode()
        if "Status:" not in report:
            raise FileNotFoundError(f"fsck could not check {path}:\n{report}")
        return re.findall(r"^(/.*) \d+ bytes, .*OPENFORWRITE", report, re.MULTILINE)

    def seconds_asked_to_recover(self, path: str) -> float:
        """Return for how long clients kept asking the NameNode to recover a file's lease."""
        lines = self._namenode.log.read_text().splitlines()
        asked = [
            datetime.strptime(line[:23], "%Y-%m-%d %H:%M:%S,%f")
            for line in lines
            if "recoverLease:" in line and f"src={path} " in line
        ]
        return (asked[-1] - asked[0]).total_seconds() if asked else 0

    def download(self, path: str, target: Path) -> None:
        """Copy a folder with Hadoop's own client, through WebHDFS, which reads open files too."""
        path, user = path.removeprefix(self.uri), {"user.name": getpass.getuser()}
        url = f"/webhdfs/v1{urllib.parse.quote(path)}"
        target.mkdir(parents=True)
        listing = json.loads(self._http(url, {"op": "LISTSTATUS", **user}))
        for entry in listing["FileStatuses"]["FileStatus"]:
            name = entry["pathSuffix"]
            if entry["type"] == "DIRECTORY":
                self.download(f"{path}/{name}", target / name)
            elif not name.endswith(".tmp"):  # of a failed put, whose block may be on no DataNode
                request = f"{url}/{urllib.parse.quote(name)}", {"op": "OPEN", **user}
                (target / name).write_bytes(self._through_a_datanode(*request))

    def _through_a_datanode(self, path: str, query: Mapping[str, str]) -> bytes:
        # After a NameNode's restart, each DataNode may fail once on its old connection.
        for _ in range(DATANODES):
            try:
                return self._http(path, query)
            except OSError as error:
                if "EOFException" not in str(error):
                    raise
        return self._http(path, query)

    def _problem(self) -> str | None:
        info = self.jmx("Hadoop:service=NameNode,name=NameNodeInfo")[0]
        if info["Safemode"]:
            return "the NameNode is in safe mode"
        live = {node["xferaddr"]: node for node in json.loads(info["LiveNodes"]).values()}
        for server in self._datanodes:
            if not server.started:
                continue
            if not live.get(self._address(f"{server.name}.data"), {}).get("capacity"):
                return f"the NameNode has not heard from {server.name}"
            # After a quick restart the NameNode still lists the old process, so ask the new one.
            own = self._beans("Hadoop:service=DataNode,name=DataNodeInfo", f"{server.name}.http")
            if json.loads(own[0]["BPServiceActorInfo"])[0]["ActorState"] != "RUNNING":
                return f"{server.name} has not registered"
        return None

    def _beans(self, bean_query: str, port: str) -> list[dict[str, Any]]:
        return json.loads(self._http("/jmx", {"qry": bean_query}, port=port))["beans"]

    def _http(
        self, path: str, query: Mapping[str, str], *, method: str = "GET", port: str = "http"
    ) -> bytes:
        url = f"http://{self._address(port)}{path}?{urllib.parse.urlencode(query)}"
        try:
            with _HTTP.open(urllib.request.Request(url, method=method), timeout=30) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            raise OSError(f"{error} from {error.url}: {error.read()[:2000]!r}") from None

    def _address(self, port: str) -> str:
        return f"{HOST}:{self._ports[port]}"

    def _write_settings(self) -> None:
        core = {"fs.defaultFS": self.uri, "hadoop.tmp.dir": str(self.folder / "tmp")}
        hdfs = {
            "dfs.namenode.name.dir": (self.folder / "name").as_uri(),
            "dfs.namenode.rpc-address": self._address("rpc"),
            "dfs.namenode.http-address": self._address("http"),
            "dfs.datanode.hostname": HOST,
            # A DataNode is dead after 2 rechecks and 10 heartbeats: 12 s, not 10.5 minutes.
            "dfs.heartbeat.interval": "1",
            "dfs.namenode.heartbeat.recheck-interval": "1000",
            "dfs.namenode.safemode.extension": "0",
        }
        _write_xml(self.conf_dir / "core-site.xml", core)
        _write_xml(self.conf_dir / "hdfs-site.xml", hdfs)

    def _launch_datanode(self, index: int) -> None:
        if (free := shutil.disk_usage(self.folder).free / 1e9) < _LEAST_FREE_GB:
            raise RuntimeError(
                f"HDFS needs {_LEAST_FREE_GB} GB free in {self.folder}, which has {free:.1f} GB"
            )
        server = self._datanodes[index]
        settings = {
            "dfs.datanode.data.dir": (self.folder / server.name).as_uri(),
            "dfs.datanode.address": self._address(f"{server.name}.data"),
            "dfs.datanode.ipc.address": self._address(f"{server.name}.ipc"),
            "dfs.datanode.http.address": self._address(f"{server.name}.http"),
        }
        self._launch(server, _DATANODE, *(f"-D{key}={value}" for key, value in settings.items()))

    def _launch(self, server: Server, main: str, *args: str) -> None:
        server.start(self._java(main, *args, log_level="INFO"), _environment())

    def _run(self, main: str, *args: str) -> str:
        done = subprocess.run(
            self._java(main, *args, log_level="WARN"),
            env=_environment(),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{main} {' '.join(args)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _java(self, main: str, *args: str, log_level: str) -> list[str]:
        classpath = os.pathsep.join([str(self.conf_dir), hadoop_classpath()])
        options = [*_JVM_OPTIONS, self._compiler, f"-Dcluster.log.level={log_level}"]
        return [find_java(), *options, "-cp", classpath, main, *args]


def _environment() -> dict[str, str]:
    """Leave out the user's Hadoop settings: HADOOP_USER_NAME would change the superuser."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HADOOP_")}


def _kept_ports(file: Path) -> dict[str, int]:
    if not file.exists():
        names = ["rpc", "http"]
        names += [f"datanode{i}.{use}" for i in range(DATANODES) for use in ("data", "ipc", "http")]
        file.write_text(json.dumps(dict(zip(names, _free_ports(len(names)), strict=True))))
    return json.loads(file.read_text())


def _free_ports(count: int) -> set[int]:
    """Pick below the ephemeral range, where no client socket takes the port of a killed server."""
    ports: set[int] = set()
    while len(ports) < count:
        # Not the shared generator: tests may have seeded it.
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            ports.add(port)
    return ports


def _write_xml(file: Path, settings: Mapping[str, str]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = value
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a real HDFS on loopback.")
    parser.add_argument("action", choices=["start", "stop"])
    action = parser.parse_args().action
    cluster = HdfsCluster(BUILD / "hdfs")
    if action == "stop":
        cluster.stop()
        return
    try:
        cluster.start()
    except (RuntimeError, TimeoutError) as error:
        sys.exit(str(error))
    print(f"HADOOP_CONF_DIR={cluster.conf_dir}\nNameNode UI: {cluster.http_uri}\n{cluster.uri}")


if __name__ == "__main__":
    main()
