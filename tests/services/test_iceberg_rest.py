"""The REST catalog's client against Iceberg's Java server, also with tables on S3.

PyIceberg reads the tables. Every secret starts with `hush`, and no output may have that word.
"""

import json
import time

import pytest
import requests
from agent import Agent
from botocore.auth import SigV4Auth
from botocore.credentials import Credentials
from catalog_front import CLIENT, REGION, WAREHOUSE, CatalogFront, StorageFront
from catalog_loads import ENV, events, ids_in, run
from iceberg_rest import RestCatalog
from s3 import BUCKET
from s3_gate import COMPLETION, PART
from tls_front import Authority
from tools import free_port, wait_for


class Writer(Agent):
    """Writes to `table` through `front`. `keys` may have dots."""

    def __init__(self, home, rest, front, table, keys):
        self.rest, self.table, self.admin = rest, table, free_port()
        keys = {"commit_interval": "200ms", "warehouse": WAREHOUSE} | keys
        keys |= {"catalog": front.endpoint, "table": table}
        sink = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        sink += f"[admin]\nlisten = {self.admin}"
        super().__init__(home, sink, ENV | {"LOGWEIR_LOG": "trace"}, "iceberg")

    def rows(self):
        try:
            metadata = self.rest.load(self.table)["metadata"]
        except AssertionError:
            return 0
        latest = max(metadata["snapshots"], key=lambda it: it["sequence-number"], default=None)
        return int(latest["summary"]["total-records"]) if latest else 0

    def deliver(self, count=0):
        if count:
            self.send(count)
        wait_for(f"{self.sent} rows", lambda: self.rows() >= self.sent, 40)

    def problems(self):
        return [line for line in self.messages().splitlines() if "WARN" in line or "ERROR" in line]

    def wait_for_status(self, text):
        with requests.Session() as direct:
            direct.trust_env = False

            def page(name):
                return direct.get(f"http://127.0.0.1:{self.admin}/{name}", timeout=10).text

            wait_for(f"a status with {text!r}", lambda: text in page("status"), 40)
            assert "hush" not in page("status") + page("metrics") + page("healthz")

    def finish(self):
        self.stop()
        metadata = self.rest.load(self.table)["metadata-location"]
        assert ids_in(metadata) == list(range(self.sent))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "ours")


@pytest.fixture
def front(rest, authority):
    with CatalogFront(rest.port, authority) as front:
        yield front


@pytest.fixture
def writer(tmp_path, authority):
    made = []

    def make(rest, front, table, keys):
        keys = keys | {"ca_file": str(authority.certificate)}
        made.append(Writer(tmp_path / f"agent{len(made)}", rest, front, table, keys))
        return made[-1]

    yield make
    for agent in made:
        agent.kill()
        print(*agent.problems(), sep="\n")
        assert "hush" not in agent.messages()
        kept = [file for file in agent.config.parent.glob("*/**/*") if file.is_file()]
        assert kept and not [file for file in kept if b"hush" in file.read_bytes()]


def test_a_load_takes_its_keys_from_flags_and_its_secrets_from_variables(
    rest, front, authority, tmp_path
):
    table, env = "deep.größe.web-1", ENV | {"RIGHT": "hush-fixed", "WRONG": "hush-wrong"}
    front.certify(authority, clients=authority)
    certificate, key = authority.issue("client")
    keys = {"ca_file": authority.certificate, "cert_file": certificate, "key_file": key}
    keys |= {"warehouse": WAREHOUSE, "token": "${RIGHT}", "vended_credentials": "false"}

    def flags(**changes):
        given = [f"--store={key}={value}" for key, value in (keys | changes).items() if value]
        return ["--catalog", front.endpoint, *given]

    load = ["load", events(tmp_path, range(50)), "--to", table, "--data-dir", tmp_path / "data"]
    for changes, complaint in [
        ({"ca_file": None}, "set `ca_file`"),
        ({"token": None}, "give `token`, `oauth2` or `aws`"),
        ({"token": "${WRONG}"}, "Refused: Bearer <secret>; check the credentials"),
        ({"token": None, "headers.Authorization": "hush"}, "in an environment variable"),
        ({"warehouse": "other"}, "Which warehouse?; check `warehouse`"),
    ]:
        assert complaint in run(*load, *flags(**changes), succeeds=False, env=env)
    run(*load, *flags(), env=env)

    assert ids_in(rest.load(table)["metadata-location"]) == list(range(50))
    assert len(run("cat", table, *flags(), env=env).splitlines()) == 50


def test_oauth2_tokens_are_renewed_in_time_and_after_a_refusal(rest, front, writer):
    front.token_lifetime = 3
    agent = writer(rest, front, "rest.oauth2", {f"oauth2.{k}": v for k, v in CLIENT.items()})
    agent.start()
    while len(front.tokens) < 3:
        agent.deliver(10)
    assert front.statuses[401] == 0

    front.token_lifetime, issued = 60, len(front.tokens)
    while len(front.tokens) == issued:
        agent.deliver(10)
    front.tokens.update(dict.fromkeys(front.tokens, 0))
    agent.deliver(10)
    assert front.statuses[401] == 1 and agent.problems() == []
    agent.finish()


def test_requests_are_signed_as_botocore_signs_them(rest, front, writer):
    keys = {"service": "s3tables", "region": REGION, "access_key_id": "ann"}
    keys |= {"secret_access_key": "hush-key", "session_token": "hush-session"}
    agent = writer(rest, front, "rest.signed.größe", {f"aws.{k}": v for k, v in keys.items()})
    front.signer = SigV4Auth(Credentials("ann", "another", "hush-session"), "s3tables", REGION)
    complaint = f"signed for `s3tables` in {REGION}"
    assert complaint in run("check", agent.config, "--connect", succeeds=False)
    agent.start()
    agent.send(10)
    agent.wait_for_status(complaint)

    front.signer = SigV4Auth(Credentials("ann", "hush-key", "hush-session"), "s3tables", REGION)
    agent.deliver()
    run("check", agent.config, "--connect")
    agent.finish()


def test_events_wait_for_the_catalog_and_land_once_whatever_a_proxy_does(rest, front, writer):
    agent = writer(rest, front, "rest.faults", {"token": "hush-fixed"})
    front.outage = 503, b"Come back later"
    agent.start()
    agent.send(10)
    agent.wait_for_status("503: Come back later")
    front.outage = None
    agent.deliver()
    uuid = rest.load(agent.table)["metadata"]["table-uuid"]

    for fault in ["lost reply", "repeated", "lost request", "gateway timeout"]:
        front.faults.append(fault)
        agent.deliver(10)
        assert not front.faults
    assert front.statuses[409] == 1

    front.outage = 404, b"<html><title>No route</title></html>"
    agent.send(10)
    agent.wait_for_status("404: No route")
    front.outage = None
    agent.deliver()
    assert rest.load(agent.table)["metadata"]["table-uuid"] == uuid
    agent.finish()


@pytest.fixture(scope="module")
def rest_on_s3(s3_server, tmp_path_factory):
    home = tmp_path_factory.mktemp("rest-s3")
    with RestCatalog(home, f"s3://{BUCKET}/tables", s3_server.endpoint) as catalog:
        yield catalog


@pytest.fixture
def vending(s3, rest_on_s3, authority, writer):
    """Makes an agent that has no keys of its own, and returns it with the front of S3."""
    with (
        StorageFront(s3.port, authority) as storage,
        CatalogFront(rest_on_s3.port, authority) as front,
    ):
        front.storage = storage
        own = {"token": "hush-fixed", "s3.ca_file": str(authority.certificate)}
        yield lambda table, **keys: (writer(rest_on_s3, front, table, own | keys), storage)


def finish_on_s3(agent, s3, copy, first=0):
    agent.stop()
    s3.fetch("tables", copy)
    metadata = agent.rest.load(agent.table)["metadata-location"]
    assert ids_in(metadata, agent.rest.warehouse, copy) == list(range(first, agent.sent))


def kill_at(request, agent, storage):
    storage.failing, storage.failures = request, 0
    agent.send(10)
    wait_for(f"a request like {request}", lambda: storage.failures)
    agent.kill()
    storage.failing = None


def test_vended_keys_are_replaced_before_they_expire(s3, vending, tmp_path):
    agent, storage = vending("vended.slow")
    storage.lifetime = 3
    agent.start()
    agent.deliver(10)
    storage.failing, before = PART, set(storage.keys)
    agent.send(10)
    wait_for("the keys to expire", lambda: all(storage.keys[k][2] < time.time() for k in before))
    storage.failing = None
    agent.deliver()
    assert not storage.refusals and storage.used - before
    run("check", agent.config, "--connect")
    finish_on_s3(agent, s3, tmp_path / "copy")


def test_the_files_of_a_killed_run_are_finished_with_vended_keys(s3, vending, tmp_path):
    agent, storage = vending("vended.killed")
    for request in (PART, COMPLETION, "PUT .*/metadata/"):
        agent.start()
        kill_at(request, agent, storage)
    agent.start()
    agent.deliver()
    finish_on_s3(agent, s3, tmp_path / "copy")
    assert s3.uploads("tables/vended/killed") == [] and not storage.refusals


def test_a_dropped_table_whose_keys_are_gone_does_not_hold_up_events(s3, vending, tmp_path):
    agent, storage = vending("vended.dropped", location=f"s3://{BUCKET}/tables/first")
    agent.start()
    agent.deliver(10)
    kill_at(COMPLETION, agent, storage)
    agent.rest.call("DELETE", "namespaces/vended/tables/dropped")
    agent.config.write_text(agent.config.read_text().replace("tables/first", "tables/second"))
    agent.start()
    wait_for("the events that were waiting", lambda: agent.rows() == 10, 40)
    finish_on_s3(agent, s3, tmp_path / "copy", first=10)


def test_without_vended_keys_a_table_on_s3_takes_the_sinks_own(s3, rest_on_s3, tmp_path):
    catalog, env = ["--catalog", rest_on_s3.url], s3.client_env()
    load = ["load", events(tmp_path, range(50)), "--data-dir", tmp_path / "data"]
    run(*load, "--to", "own.web", *catalog, env=env)
    assert len(run("cat", "own.web", *catalog, env=env).splitlines()) == 50
    s3.fetch("tables", tmp_path / "copy")
    metadata = rest_on_s3.load("own.web")["metadata-location"]
    assert ids_in(metadata, rest_on_s3.warehouse, tmp_path / "copy") == list(range(50))
