"""MIT's Kerberos server, with a realm of its own that touches nothing outside its folder."""

import os
import subprocess
from pathlib import Path

from daemon import Daemon
from tools import free_port

REALM = "LOGWEIR.TEST"
CLOCK_SKEW_SECONDS = 3


class Kdc:
    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True)
        port = free_port()
        self.home = home
        self.config = home / "krb5.conf"
        # With the usual clock skew, servers would accept a ticket for five minutes past its end.
        self.config.write_text(f"""
[libdefaults]
default_realm = {REALM}
default_ccache_name = FILE:{home}/no-cache
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
clockskew = {CLOCK_SKEW_SECONDS}

[realms]
{REALM} = {{
    kdc = 127.0.0.1:{port}
    database_name = {home}/principals
    key_stash_file = {home}/stash
}}

[kdcdefaults]
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}

[logging]
kdc = STDERR
""")
        self._env = os.environ | {
            "KRB5_CONFIG": str(self.config),
            "KRB5_KDC_PROFILE": str(self.config),
            "KRB5RCACHEDIR": str(home),
        }
        self._run("kdb5_util", "create", "-s", "-P", "only-for-tests")
        self.daemon = Daemon(["/usr/sbin/krb5kdc", "-n"], port, home / "kdc.log", self._env)

    def add(self, name: str, ticket_seconds: int = 86_400) -> Path:
        """Makes a principal whose tickets cannot be renewed, and returns its keytab."""
        life = ["-maxlife", f"{ticket_seconds} seconds", "-maxrenewlife", "0 seconds"]
        self._run("kadmin.local", "add_principal", "-randkey", *life, name)
        return self.rekey(name, self.home / f"{name.replace('/', '-')}.keytab")

    def rekey(self, name: str, keytab: Path) -> Path:
        """Gives a principal a new key, which makes its other keytabs useless."""
        self._run("kadmin.local", "ktadd", "-k", str(keytab), name)
        return keytab

    def logins(self, name: str) -> int:
        lines = self.daemon.log.read_text().splitlines()
        return sum("AS_REQ" in line and "ISSUE" in line and f" {name}@" in line for line in lines)

    def _run(self, program: str, *arguments: str) -> None:
        command = [f"/usr/sbin/{program}", *arguments]
        subprocess.run(command, env=self._env, check=True, stdout=subprocess.DEVNULL)
