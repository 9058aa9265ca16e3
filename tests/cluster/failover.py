"""A real HDFS with two NameNodes, which share their edits through a folder."""

import shutil

from tests.cluster.hdfs import _NAMENODE, HOST, HdfsCluster, _free_ports, _write_xml
from tests.cluster.process import Server

SERVICE = "twin"
NAMES = ("nn0", "nn1")


class FailoverCluster(HdfsCluster):
    """`_namenode`, and the ports `rpc` and `http`, are those of the active NameNode."""

    def __init__(self, folder):
        super().__init__(folder)
        self.uri = f"hdfs://{SERVICE}"
        spare = list(_free_ports(4) - set(self._ports.values()))
        self._addresses = [(self._ports["rpc"], self._ports["http"]), tuple(spare[:2])]
        self._namenodes = [Server(self.folder, name) for name in NAMES]
        self._namenode = self._namenodes[0]
        self.client_settings = {
            "dfs.nameservices": SERVICE,
            f"dfs.ha.namenodes.{SERVICE}": ",".join(NAMES),
            f"dfs.client.failover.proxy.provider.{SERVICE}": "org.apache.hadoop.hdfs.server"
            ".namenode.ha.ConfiguredFailoverProxyProvider",
            **self._for_each_namenode(
                "rpc-address", [f"{HOST}:{rpc}" for rpc, _ in self._addresses]
            ),
        }

    def start(self):
        self._write_settings()
        try:
            self._run(_NAMENODE, "-Ddfs.ha.namenode.id=nn0", "-format", "-nonInteractive")
            shutil.copytree(self.folder / "name-nn0", self.folder / "name-nn1")
            for name, server in zip(NAMES, self._namenodes, strict=True):
                self._launch(server, _NAMENODE, f"-Ddfs.ha.namenode.id={name}")
            for index in range(len(self._datanodes)):
                self._launch_datanode(index)
            self._wait_for(1)
            self._activate(0)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        super().stop()
        for server in self._namenodes:
            server.kill()

    def fail_over(self):
        """Crash the active NameNode, and make the other active."""
        assert self.kill_namenode()
        self._activate(1)

    def _activate(self, index):
        self._wait_for(index)
        admin = "org.apache.hadoop.hdfs.tools.DFSHAAdmin"
        self._run(admin, "-transitionToActive", "--forceactive", NAMES[index])

    def _wait_for(self, index):
        self._namenode = self._namenodes[index]
        self._ports["rpc"], self._ports["http"] = self._addresses[index]
        self.wait_healthy()

    def _for_each_namenode(self, setting, values):
        return {
            f"dfs.namenode.{setting}.{SERVICE}.{n}": v for n, v in zip(NAMES, values, strict=True)
        }

    def _write_settings(self):
        super()._write_settings()
        (self.folder / "edits").mkdir(exist_ok=True)
        settings = {
            **self.client_settings,
            **self._for_each_namenode("http-address", [f"{HOST}:{p}" for _, p in self._addresses]),
            **self._for_each_namenode(
                "name.dir", [(self.folder / f"name-{n}").as_uri() for n in NAMES]
            ),
            "dfs.namenode.shared.edits.dir": (self.folder / "edits").as_uri(),
            "dfs.datanode.hostname": HOST,
            "dfs.heartbeat.interval": "1",
            "dfs.namenode.safemode.extension": "0",
        }
        _write_xml(self.conf_dir / "hdfs-site.xml", settings)
