"""A real YARN on loopback: a ResourceManager and a NodeManager, each in a JVM of its own."""

import contextlib
import json
import os
import shutil
import time
import urllib.request
from collections.abc import Mapping
from pathlib import Path

import psutil

from tests.cluster.hdfs import _JVM_OPTIONS, HOST, HdfsCluster, _free_ports, _write_xml
from tests.cluster.jars import hadoop_classpath
from tests.cluster.process import Server
from tests.cluster.tools import find_java

_DAEMONS = {
    "resourcemanager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "nodemanager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
}
# Every listener: by default each binds to all interfaces.
_ADDRESSES = (
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.admin.address",
    "yarn.resourcemanager.resource-tracker.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.webapp.address",
    "yarn.nodemanager.address",
    "yarn.nodemanager.localizer.address",
    "yarn.nodemanager.webapp.address",
)
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class YarnCluster:
    """One node over `hdfs`. Containers get `path` as their PATH, and no other variable of ours."""

    def __init__(self, folder: Path, hdfs: HdfsCluster, path: str) -> None:
        self.folder = folder.resolve()
        self.conf_dir = self.folder / "conf"
        self.local_dir = self.folder / "local"
        shutil.copytree(hdfs.conf_dir, self.conf_dir)
        ports = _free_ports(len(_ADDRESSES))
        self._addresses = {k: f"{HOST}:{p}" for k, p in zip(_ADDRESSES, ports, strict=True)}
        self._servers = [Server(self.folder, name) for name in _DAEMONS]
        java_home = Path(find_java()).resolve().parents[1]
        self._environment = {"PATH": path, "JAVA_HOME": str(java_home), "LANG": "C.UTF-8"}

    def __enter__(self) -> "YarnCluster":
        self._write_settings()
        classpath = os.pathsep.join([str(self.conf_dir), hadoop_classpath()])
        java = [find_java(), *_JVM_OPTIONS, "-XX:TieredStopAtLevel=1", "-Dcluster.log.level=INFO"]
        try:
            for server in self._servers:
                server.start([*java, "-cp", classpath, _DAEMONS[server.name]], self._environment)
            self._wait_for_node()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        # Containers have sessions of their own, and would outlive the NodeManager.
        processes = self.processes()
        for server in self._servers:
            server.kill()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self) -> list[psutil.Process]:
        """The two daemons, and all that they have started."""
        daemons = [process for server in self._servers if (process := server._find())]
        return daemons + [child for each in daemons for child in each.children(recursive=True)]

    def container_output(self, name: str) -> str:
        """What every container has written to `stdout` or to `stderr`."""
        files = sorted((self.folder / "logs").rglob(name))
        return "\n".join(file.read_text(errors="replace") for file in files)

    def _wait_for_node(self, timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        address = self._addresses["yarn.resourcemanager.webapp.address"]
        url = f"http://{address}/jmx?qry=Hadoop:service=ResourceManager,name=ClusterMetrics"
        while True:
            for server in self._servers:
                if not server.running:
                    raise RuntimeError(f"{server.name} has died:\n{server.log_tail()}")
            with contextlib.suppress(OSError, LookupError), _HTTP.open(url, timeout=30) as answer:
                if json.load(answer)["beans"][0]["NumActiveNMs"]:
                    return
            if time.monotonic() > deadline:
                raise TimeoutError(f"No node after {timeout} s. See the logs in {self.folder}")
            time.sleep(0.2)

    def _write_settings(self) -> None:
        yarn: Mapping[str, str] = {
            **self._addresses,
            "yarn.resourcemanager.hostname": HOST,
            "yarn.resourcemanager.connect.retry-interval.ms": "500",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.local-dirs": str(self.local_dir),
            "yarn.nodemanager.log-dirs": str(self.folder / "logs"),
            "yarn.nodemanager.resource.memory-mb": "8192",
            # A JVM reserves far more address space than it uses.
            "yarn.nodemanager.vmem-check-enabled": "false",
            # Else a developer's disk that is 90% full leaves the cluster with no node.
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        }
        scheduler = {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": "100",
        }
        _write_xml(self.conf_dir / "yarn-site.xml", yarn)
        _write_xml(self.conf_dir / "capacity-scheduler.xml", scheduler)
