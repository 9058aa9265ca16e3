"""A real KDC on loopback, and an HDFS that it secures. Neither uses the system's realm."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from tests.cluster.hdfs import HOST, HdfsCluster, _environment, _kept_ports, _write_xml
from tests.cluster.jars import HERE
from tests.cluster.process import Server
from tests.cluster.tools import MissingToolError
from tests.support import eventually

REALM = "BIGDL.TEST"
USER = "trainer"

_SERVICE, _WEB = f"hdfs/localhost@{REALM}", f"HTTP/localhost@{REALM}"
_SETTINGS = """\
[libdefaults]
  default_realm = {realm}
  default_ccache_name = FILE:{folder}/no-ticket
  default_keytab_name = FILE:{folder}/no-keytab
  default_client_keytab_name = FILE:{folder}/no-keytab
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {realm} = {{
    kdc = {address}
  }}
"""
_KDC_SETTINGS = """\
[libdefaults]
  # Otherwise a ticket still works for five minutes after its end.
  clockskew = 2
[realms]
  {realm} = {{
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
[logging]
  default = STDERR
"""


class Kdc:
    """A realm with the user `trainer` and HDFS's principals, whose keys are all in `keytab`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.keytab = folder / "keytab"
        self.environment = {
            "KRB5_CONFIG": str(folder / "krb5.conf"),
            "KRB5_KDC_PROFILE": str(folder / "kdc.conf"),
            "KRB5CCNAME": f"FILE:{folder}/no-ticket",
        }
        self.java_option = f"-Djava.security.krb5.conf={folder / 'krb5.conf'}"
        self._server = Server(folder, "kdc")

    def start(self) -> None:
        if self._server.running:
            return
        address = f"{HOST}:{_kept_ports(self.folder / 'ports.json')['rpc']}"
        for name, text in (("krb5.conf", _SETTINGS), ("kdc.conf", _KDC_SETTINGS)):
            filled = text.format(realm=REALM, folder=self.folder, address=address)
            (self.folder / name).write_text(filled)
        if not self.keytab.exists():
            self.run("kdb5_util", "create", "-s", "-P", os.urandom(8).hex())
            for name in (USER, _SERVICE, _WEB):
                self.run("kadmin.local", "addprinc", "-randkey", name)
                self.run("kadmin.local", "ktadd", "-k", str(self.keytab), name)
        self._server.start([_program("krb5kdc"), "-n"], os.environ | self.environment)
        eventually(lambda: "commencing" in self._server.log_tail() or not self._server.running)
        if not self._server.running:
            raise RuntimeError(f"the KDC has died:\n{self._server.log_tail()}")

    def stop(self) -> None:
        self._server.kill()

    def kinit(self, cache: Path, lifetime: str = "1h") -> None:
        self.run("kinit", "-k", "-t", str(self.keytab), "-c", str(cache), "-l", lifetime, USER)

    def run(self, program: str, *args: str) -> None:
        done = subprocess.run(
            [_program(program), *args],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")


class SecureHdfsCluster(HdfsCluster):
    """One DataNode, with block tokens, and with SASL encryption of calls and data.

    Only the web pages are open, so that tests can read the files back with no credential.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(folder)
        self.kdc = Kdc(self.folder / "kdc")
        self._tool_ticket = self.kdc.folder / "tool-ticket"
        self.extra_settings: dict[str, str] = {}  # for hdfs-site.xml, at the next start

    def start(self) -> None:
        try:
            self.kdc.start()
            self.kdc.kinit(self._tool_ticket)
        except BaseException:
            self.kdc.stop()
            raise
        super().start()

    def stop(self) -> None:
        super().stop()
        self.kdc.stop()

    def fetchdt(self, *args: str) -> None:
        """Run `hdfs fetchdt` as `trainer`, to fetch, renew or cancel a delegation token."""
        self._run_as_user("org.apache.hadoop.hdfs.tools.DelegationTokenFetcher", *args)

    def dtutil(self, *args: str) -> None:
        """Run `hadoop dtutil`, which converts token files."""
        self._run_as_user("org.apache.hadoop.security.token.DtUtilShell", *args)

    def _run_as_user(self, main: str, *args: str) -> None:
        done = subprocess.run(
            self._java(main, *args, log_level="WARN"),
            env=_environment() | {"KRB5CCNAME": f"FILE:{self._tool_ticket}"},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{main} failed:\n{done.stdout}{done.stderr}")

    def _launch_datanode(self, index: int) -> None:
        if index == 0:
            super()._launch_datanode(index)

    def _java(self, main: str, *args: str, log_level: str) -> list[str]:
        java, *rest = super()._java(main, *args, log_level=log_level)
        rest = [word for word in rest if not word.startswith("-Dlog4j.configuration")]
        return [java, self.kdc.java_option, *rest]

    def _write_settings(self) -> None:
        super()._write_settings()
        # Found on the class path. The audit log tells which credential made each file.
        logging = (HERE / "log4j.properties").read_text().replace("audit=WARN", "audit=INFO")
        (self.conf_dir / "log4j.properties").write_text(logging)
        keytab = str(self.kdc.keytab)
        core = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            # The superuser is the one who runs the tests, as in the plain cluster.
            "hadoop.security.auth_to_local": f"RULE:[2:$1](hdfs)s/.*/{getpass.getuser()}/ DEFAULT",
        }
        hdfs = {
            "dfs.replication": "1",
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "privacy",
            "ignore.secure.ports.for.testing": "true",  # allows HTTP in place of HTTPS
            "dfs.namenode.kerberos.principal": _SERVICE,
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.kerberos.principal": _SERVICE,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.principal": _WEB,
            "dfs.web.authentication.kerberos.keytab": keytab,
            **self.extra_settings,
        }
        for name, added in (("core-site.xml", core), ("hdfs-site.xml", hdfs)):
            plain = ElementTree.parse(self.conf_dir / name).getroot()
            settings = {each.findtext("name", ""): each.findtext("value", "") for each in plain}
            _write_xml(self.conf_dir / name, settings | added)


def _program(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return found
    raise MissingToolError(
        f"MIT Kerberos is needed, but there is no {name}. Install it (Debian, Ubuntu: "
        "apt install krb5-kdc krb5-admin-server krb5-user; macOS: brew install krb5)."
    )
