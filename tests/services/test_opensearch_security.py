"""TLS and credentials, through a front of our own before a real OpenSearch."""

import base64
import shutil

import pytest
from botocore.auth import SigV4Auth
from botocore.credentials import Credentials
from opensearch import dead_letters, wait_for_message
from tls_front import Authority, Front
from tools import logweir

SECRET = "hunter2-s3cret"
PAIR = base64.b64encode(f"ann:{SECRET}@/".encode()).decode()
CREDENTIALS = {
    "basic": (f"Basic {PAIR}", {"user": "ann", "password": f"{SECRET}@/"}),
    "in the address": (f"Basic {PAIR}", {}),
    "key pair": (f"ApiKey {PAIR}", {"api_key": f"ann:{SECRET}@/"}),
    "encoded key": (f"ApiKey {PAIR}", {"api_key": PAIR}),
}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "ours")


@pytest.fixture
def front(index, authority):
    with Front(index.server.port, authority) as front:
        yield front


@pytest.fixture
def keys(front, authority):
    return {"endpoints": [front.endpoint], "ca_file": str(authority.certificate)}


def complaint(*arguments):
    done = logweir(*arguments)
    print(done.stdout, done.stderr)
    assert done.returncode == 1
    return done.stdout + done.stderr


@pytest.mark.parametrize("kind", CREDENTIALS)
def test_refused_credentials_make_the_sink_wait_and_are_never_shown(
    index, front, keys, kind, monkeypatch
):
    monkeypatch.setenv("LOGWEIR_LOG", "trace")
    header, credentials = CREDENTIALS[kind]
    if not credentials:
        keys["endpoints"] = [front.endpoint.replace("//", f"//ann:{SECRET}%40%2F@")]
    file = index.home / "events.json"
    file.write_text('{"id": 100}\n')
    load = ["load", file, "--data-dir", index.home / "data"]
    load += ["--to", f"{keys['endpoints'][0]}/{index.name}", f"--store=ca_file={keys['ca_file']}"]
    load += [f"--store={key}={value}" for key, value in credentials.items()]

    front.authorization = "another"
    agent = index.agent(**keys, **credentials)
    agent.send(100)
    wait_for_message(agent, "check the credentials")
    output = [complaint("check", agent.config, "--connect"), complaint(*load)]
    assert all("check the credentials" in text for text in output)

    front.authorization = header
    for arguments in ["check", agent.config, "--connect"], load:
        done = logweir(*arguments)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        output += [done.stdout, done.stderr]
    index.wait_for_count(101)
    agent.stop()
    assert index.ids() == list(range(101))
    stored = [path for path in index.home.rglob("*") if path.is_file() and path != agent.config]
    for text in output + [path.read_text("latin-1") for path in stored]:
        assert SECRET not in text and PAIR not in text


@pytest.mark.parametrize(("service", "compression"), [("es", "none"), ("aoss", "gzip")])
def test_signatures_are_those_of_botocore(index, front, keys, service, compression, monkeypatch):
    monkeypatch.setenv("LOGWEIR_LOG", "trace")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    token = f"token-{SECRET}"
    signed = {"region": "eu-west-1", "access_key_id": "ann", "secret_access_key": SECRET}
    signed |= {"session_token": token} | ({} if service == "es" else {"service": service})
    aws = {f"aws.{key}": value for key, value in signed.items()}

    front.signer = SigV4Auth(Credentials("ann", "another", token), service, "eu-west-1")
    assert "set `aws`" in complaint("check", index.configure(**keys).config, "--connect")
    # The name is escaped in a path, and once more in the signature.
    agent = index.agent(suffix="-größe", **keys, **aws, compression=compression)
    agent.send(100)
    wait_for_message(agent, f"signed for `{service}` in eu-west-1")
    output = complaint("check", agent.config, "--connect")

    front.signer = SigV4Auth(Credentials("ann", SECRET, token), service, "eu-west-1")
    index.wait_for_count(100)
    agent.stop()
    assert (front.paths == {"/_bulk"}) == (service == "aoss")
    assert logweir("check", agent.config, "--connect").returncode == 0
    assert (index.ids(), dead_letters(agent)) == (list(range(100)), [])
    assert SECRET not in output + agent.messages() and "WARN" not in agent.messages()


def test_a_replaced_ca_file_is_read_without_a_restart(index, front, keys, authority):
    agent = index.agent(**keys, compression="gzip")
    agent.send(100)
    index.wait_for_count(100)
    successor = Authority(index.home, "successor")
    front.certify(successor)
    agent.send(100)
    wait_for_message(agent, "set `ca_file`")
    assert index.count() == 100
    shutil.copy(successor.certificate, authority.certificate)
    index.wait_for_count(200)
    assert "gzip" in front.encodings


def test_a_certificate_must_be_trusted_and_for_the_host(index, front, keys):
    untrusting = index.configure(endpoints=[front.endpoint])
    assert "set `ca_file`" in complaint("check", untrusting.config, "--connect")
    keys["endpoints"] = [front.endpoint.replace("127.0.0.1", "localhost")]
    assert "not valid for name" in complaint("check", index.configure(**keys).config, "--connect")


def test_the_wrong_scheme_is_named(index, front, keys):
    for endpoint, advice in [
        (front.endpoint.replace("https", "http"), "write https://"),
        (index.server.endpoint.replace("http", "https"), "try http://"),
    ]:
        config = index.configure(**keys | {"endpoints": [endpoint]}).config
        assert advice in complaint("check", config, "--connect")


def test_a_raw_slash_does_not_expose_a_password(index):
    address = index.server.endpoint.replace("//", f"//127.0.0.1:{index.server.port}/{SECRET}@")
    for to in address, f"{address}/{index.name}":
        assert SECRET not in complaint("load", __file__, "--to", to, "--data-dir", index.home)


def test_mutual_tls(index, front, keys, authority):
    clients = Authority(index.home, "clients")
    front.certify(authority, clients)
    # It is a matter of timing whether the server's alert or its hanging up is seen.
    complaint("check", index.configure(**keys).config, "--connect")
    certificate, key = clients.issue("agent")
    agent = index.agent(**keys, cert_file=str(certificate), key_file=str(key))
    agent.send(100)
    agent.stop()
    assert index.ids() == list(range(100))


def test_a_user_who_may_not_read_settings_is_warned_once(index, front, keys):
    front.forbidden = "_settings"
    agent = index.agent(**keys)
    agent.send(3000)
    agent.stop()
    assert index.count() == 3000
    assert agent.messages().count("view_index_metadata") == 1


def test_events_stay_in_the_log_while_a_needed_flush_is_forbidden(index, front, keys):
    index.create(**{"translog.durability": "async"})
    front.forbidden = "_flush"
    agent = index.agent(**keys)
    agent.send(100)
    wait_for_message(agent, "needs a flush")
    agent.kill()
    index.server.call("DELETE", index.name)
    agent.start()
    agent.stop()
    assert index.ids() == list(range(100))
    assert dead_letters(agent) == []
