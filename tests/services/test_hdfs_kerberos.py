"""Logins against a real KDC, with encrypted calls and blocks."""

import shutil
import time

import pytest
from hdfs import GATEWAY, Cluster
from hdfs_delivery import logweir
from kdc import CLOCK_SKEW_SECONDS, REALM, Kdc
from relay import Relay

TICKET_SECONDS = 6


@pytest.fixture(scope="module")
def secure_cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("kerberos")
    kdc = Kdc(home / "kdc")
    kdc.daemon.start()
    try:
        kdc.daemon.wait_until_listening()
        with Cluster(home, kdc=kdc) as cluster:
            yield cluster
    finally:
        kdc.daemon.kill()


@pytest.fixture
def secure(secure_cluster):
    secure_cluster.kdc.daemon.start()
    secure_cluster.kdc.daemon.wait_until_listening()
    secure_cluster.heal()
    return secure_cluster


def login(name, keytab):
    return {"kerberos_principal": f"{name}@{REALM}", "kerberos_keytab": str(keytab)}


def outlive_the_ticket(agent, relay):
    """A connection outlives its ticket, so it is then ended."""
    expired = time.monotonic() + TICKET_SECONDS + CLOCK_SKEW_SECONDS
    while time.monotonic() < expired:
        agent.send(10)
        agent.wait_until_delivered()
    relay.hang_up()


def test_delivery_outlives_tickets_and_takes_up_a_replaced_keytab(secure, delivery, tmp_path):
    keytab = secure.kdc.add("alice", TICKET_SECONDS)
    with Relay(secure.name_nodes[0].port) as relay:
        url = f"hdfs://127.0.0.1:{relay.port}"
        agent = delivery(secure, url=url, settle="0s", **login("alice", keytab))
        agent.start()
        outlive_the_ticket(agent, relay)
        logins = secure.kdc.logins("alice")
        agent.send(1000, padding="x" * 2000)
        agent.wait_until_delivered()
        assert secure.kdc.logins("alice") > logins
        assert agent.problems() == []

        replacement = secure.kdc.rekey("alice", tmp_path / "new.keytab")
        outlive_the_ticket(agent, relay)
        agent.send(10)
        agent.wait_for_problem(str(keytab))
        shutil.move(replacement, keytab)
        agent.finish()
    assert {file.owner for file in agent.published()} == {"alice"}


@pytest.mark.parametrize("kind", ["missing", "garbage", "foreign", "outdated"])
def test_a_wrong_keytab_is_named(secure, delivery, tmp_path, kind):
    keytab = secure.kdc.add(kind)
    match kind:
        case "missing":
            keytab.unlink()
        case "garbage":
            keytab.write_text("not a keytab")
        case "foreign":
            shutil.move(secure.kdc.add("someone"), keytab)
        case "outdated":
            secure.kdc.rekey(kind, tmp_path / "new.keytab")
    agent = delivery(secure, **login(kind, keytab))
    done = logweir(secure, "check", "--connect", agent.config)
    print(done.stderr)
    assert done.returncode == 1 and str(keytab) in done.stderr


def test_a_missing_login_is_explained(secure, delivery):
    done = logweir(secure, "check", "--connect", delivery(secure).config)
    print(done.stderr)
    assert done.returncode == 1 and "kerberos_keytab" in done.stderr


def test_a_login_acts_for_a_proxy_user_once_the_kdc_is_back(secure, delivery):
    agent = delivery(secure, proxy_user="bob", **login(GATEWAY, secure.kdc.add(GATEWAY)))
    secure.kdc.daemon.kill()
    agent.start()
    agent.send(10)
    agent.wait_for_problem("the KDC is up")
    secure.kdc.daemon.start()
    agent.finish()
    assert {file.owner for file in agent.published()} == {"bob"}


def test_a_login_that_may_not_act_for_others_is_refused(secure, delivery):
    agent = delivery(secure, proxy_user="bob", **login("dave", secure.kdc.add("dave")))
    done = logweir(secure, "check", "--connect", agent.config)
    print(done.stderr)
    assert done.returncode == 1 and "not allowed to impersonate bob" in done.stderr


def test_load_and_cat_log_in(secure, tmp_path):
    keys = login("carol", secure.kdc.add("carol")) | {"settle": "0s"}
    flags = [f"--store={key}={value}" for key, value in keys.items()]
    (tmp_path / "input").write_text('{"id":1}\n')
    url, data = f"{secure.url}/loaded", tmp_path / "data"
    done = logweir(secure, "load", tmp_path / "input", "--to", url, "--data-dir", data, *flags)
    assert done.returncode == 0, done.stderr
    assert [file.owner for file in secure.files(url)] == ["carol"]
    assert logweir(secure, "cat", url, *flags).stdout == '{"id":1}\n'
