"""Logins to a real broker with tickets of a real KDC."""

import subprocess
import time

import pytest
from kafka_agent import QUICK_GROUP, Readers, kafka_sink
from kafka_broker import Topic
from kdc import CLOCK_SKEW_SECONDS, REALM
from tools import BINARIES, logweir, wait_for

TICKET_SECONDS = 6


@pytest.fixture
def kdc(topic: Topic, readers: Readers, tmp_path, monkeypatch):
    """The running KDC. Programs that the test starts use it, with a ticket cache of their own."""
    if "no Kerberos" in logweir("check", readers.new(source={"sasl": "gssapi"}).config).stderr:
        pytest.skip(f"{BINARIES}/logweir was built without the feature kafka-gssapi")
    kdc = topic.broker.kdc
    monkeypatch.setenv("KRB5_CONFIG", str(kdc.config))
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/tickets")
    kdc.daemon.start()
    try:
        kdc.daemon.wait_until_listening()
        yield kdc
    finally:
        kdc.daemon.kill()


def login(topic: Topic, **kerberos):
    properties = {f"sasl.kerberos.{key}": value for key, value in kerberos.items()}
    brokers = f"127.0.0.1:{topic.broker.ports['SASL_PLAINTEXT']}"
    return {"brokers": brokers, "sasl": "gssapi", "properties": properties}


def test_source_and_sink_log_in_from_a_keytab_and_outlive_their_tickets(
    topic: Topic, readers: Readers, kdc
):
    topic.create().send(10)
    target = Topic(topic.broker).create()
    own = {"principal": f"alice@{REALM}", "keytab": kdc.add("alice", TICKET_SECONDS)}
    keys = login(topic, **own, **{"min.time.before.relogin": 2000})
    # Connections outlive tickets, so these are short-lived.
    sink = kafka_sink(target, **keys)
    sink["properties"] = keys["properties"] | {"connections.max.idle.ms": 1000}
    source = keys | {"properties": keys["properties"] | QUICK_GROUP}
    reader = readers.new(source=source, sink=sink)
    assert reader.check() == ""
    reader.start()
    topic.wait_until_read(10)

    time.sleep(TICKET_SECONDS + CLOCK_SKEW_SECONDS)
    # After a rebalance, the source finds its start over a new connection too.
    readers.new().start().wait_for_words("partitions").stop()
    topic.send(10)
    wait_for("the copies", lambda: len(target.records()) == 20)
    reader.stop()
    assert [it.value() for it in target.records()] == [it.value() for it in topic.records()]
    assert "kinit" not in reader.messages() and "ERROR" not in reader.messages()


def test_without_a_keytab_the_ticket_cache_is_used(topic: Topic, readers: Readers, kdc):
    topic.create().send(3)
    reader = readers.new(source=login(topic))
    assert "No Kerberos credentials available" in reader.check()
    subprocess.run(["kinit", "-k", "-t", kdc.add("bob"), "bob"], check=True)
    assert reader.check() == ""
    readers.read(3, reader)
    assert readers.ids() == [0, 1, 2]
