"""The network sources against other people's clients: syslog senders, shippers, nc and OpenSSL."""

import http.client
import json
import logging.handlers
import re
import select
import signal
import socket
import ssl
import subprocess
import time
import traceback

import grpc
import pytest
from fluent.sender import FluentSender
from syslog_daemons import rsyslog, syslog_ng
from tls_front import Authority
from tools import BINARIES, logweir, wait_for


class Listening:
    """An agent with one source on a free port of loopback."""

    def __init__(self, home, kind, keys):
        self.home = home
        (home / "agent.toml").write_text(
            f'[sinks.lake]\ntype = "files"\npath = "out"\nformat = "avro"\n'
            f'[sources.in]\ntype = "{kind}"\nlisten = 0\n{keys}\n'
        )
        with (home / "agent.log").open("wb") as log:
            command = [BINARIES / "logweir", "run", "agent.toml"]
            self.process = subprocess.Popen(command, stderr=log, cwd=home)

    def messages(self):
        return (self.home / "agent.log").read_text()

    @property
    def port(self):
        pattern = r"listening on \w+://127.0.0.1:(\d+)\n"
        return int(wait_for("a port", lambda: re.search(pattern, self.messages()))[1])

    def count(self, counter):
        status = logweir("status", self.home / "agent.toml", "--json").stdout
        return json.loads(status)["sources"][0][counter]

    def wait_for_count(self, counter, count):
        wait_for(f"{count} {counter}", lambda: self.count(counter) >= count, seconds=30)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(timeout=90) == 0, self.messages()

    def events(self):
        self.stop()
        lines = subprocess.check_output([BINARIES / "logweir", "cat", self.home / "out"])
        return [json.loads(line) for line in lines.splitlines()]

    def bodies(self):
        return [event["body"] for event in self.events()]


@pytest.fixture
def listen(tmp_path):
    agents = []

    def start(kind, keys=""):
        agents.append(Listening(tmp_path, kind, keys))
        return agents[-1]

    yield start
    for agent in agents:
        agent.process.kill()
        agent.process.wait()


def tls_keys(certificate, key, more=""):
    return f'tls = {{ cert_file = "{certificate}", key_file = "{key}"{more} }}\n'


def say(port, line, trusted, identity=None):
    """The answer to one line over TLS, or None if the connection fails."""
    context = ssl.create_default_context(cafile=trusted.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(*identity)
    try:
        with (
            socket.create_connection(("127.0.0.1", port), timeout=30) as plain,
            context.wrap_socket(plain, server_hostname="127.0.0.1") as stream,
        ):
            stream.sendall(line + b"\n")
            return stream.recv(3) or None
    except OSError:
        return None


@pytest.mark.parametrize("rfc", ["--rfc3164", "--rfc5424=notq"])
@pytest.mark.parametrize("transport", ["--udp", "--tcp", "--tcp --octet-count"])
def test_logger_is_understood(listen, rfc, transport):
    agent = listen("syslog", 'time_zone = "+05:30"\nsender_name_header = "sender"')
    command = f"logger -n 127.0.0.1 -P {agent.port} {rfc} {transport} -p local3.err -t app"
    started = time.time()
    environment = {"TZ": "IST-5:30", "PATH": "/usr/bin:/bin"}
    subprocess.run(command.split(), input=b"one\ntwo\n", env=environment, check=True)
    ended = time.time()
    events = agent.events()
    tag = "app: " if rfc == "--rfc3164" else "app - - - "
    assert [event["body"] for event in events] == [tag + "one", tag + "two"]
    headers = events[0]["headers"]
    assert (headers["Facility"], headers["Severity"], headers["priority"]) == ("19", "3", "155")
    assert headers["host"].split(".")[0] == socket.gethostname().split(".")[0]
    assert headers["sender"] == socket.gethostbyaddr("127.0.0.1")[0]
    assert started - 2 < int(headers["timestamp"]) / 1000 <= ended


@pytest.fixture
def python_logger():
    """Makes a logger whose only handler is Python's own, as it comes."""
    handlers = []

    def make(port, kind):
        handlers.append(logging.handlers.SysLogHandler(("127.0.0.1", port), socktype=kind))
        logger = logging.getLogger(f"sender{port}")
        logger.handlers, logger.propagate = handlers[-1:], False
        return logger

    yield make
    for handler in handlers:
        handler.close()


# Few enough that the datagrams fit into a socket's buffer of the usual size.
TEXTS = [f"message {number}, déjà vu" for number in range(100)]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_python_delivers_each_record_as_one_event_while_it_runs(listen, python_logger, kind):
    agent = listen("syslog")
    logger = python_logger(agent.port, kind)
    expected = []
    for texts in TEXTS[:50], TEXTS[50:]:
        try:
            raise ValueError("first line\nsecond line")
        except ValueError as error:
            logger.exception("failed")
            expected.append("<11>failed\n" + "".join(traceback.format_exception(error)).rstrip())
        for text in texts:
            logger.warning(text)
            expected.append(f"<12>{text}")
    agent.wait_for_count("accepted", len(expected))
    assert agent.bodies() == expected


def test_python_hears_that_an_idle_timeout_has_closed_its_connection(listen, python_logger):
    agent = listen("syslog", 'idle_timeout = "1s"')
    logger = python_logger(agent.port, socket.SOCK_STREAM)
    failed = []
    logger.handlers[0].handleError = lambda record: failed.append(record.msg)
    logger.warning("before")
    agent.wait_for_count("accepted", 1)
    wait_for("the agent to close", lambda: agent.count("connections") == 0)
    logger.warning("after")
    assert (failed, agent.bodies()) == (["after"], ["<12>before"])


def test_rsyslog_loses_nothing_to_an_idle_timeout(listen, tmp_path):
    agent, lines = listen("syslog", 'idle_timeout = "1s"'), tmp_path / "lines"
    lines.write_text("before\n")
    with rsyslog(lines, agent.port, 'type="omfwd" protocol="tcp"'):
        agent.wait_for_count("accepted", 1)
        wait_for("the agent to close", lambda: agent.count("connections") == 0)
        with lines.open("a") as file:
            file.write("after\n")
        agent.wait_for_count("accepted", 2)
    assert agent.bodies() == ["app: before", "app: after"]


RFC_5424 = 'template="RSYSLOG_SyslogProtocol23Format"'


@pytest.mark.parametrize(
    ("daemon", "arguments"),
    [
        (rsyslog, ['type="omfwd" protocol="udp"']),
        (rsyslog, ['type="omfwd" protocol="tcp"']),
        (rsyslog, ['type="omfwd" protocol="tcp" TCP_FrameDelimiter="0"']),
        (rsyslog, [f'type="omfwd" protocol="tcp" TCP_Framing="octet-counted" {RFC_5424}']),
        (syslog_ng, ["network", "transport(udp) frac-digits(3)"]),
        (syslog_ng, ["network", "transport(tcp)"]),
        (syslog_ng, ["syslog", "transport(udp)"]),
        (syslog_ng, ["syslog", "transport(tcp)"]),
    ],
)
def test_a_daemon_delivers_each_message_as_one_event(listen, tmp_path, daemon, arguments):
    agent, lines = listen("syslog"), tmp_path / "lines"
    lines.write_text("".join(f"{text}\n" for text in TEXTS))
    started = time.time()
    with daemon(lines, agent.port, *arguments):
        agent.wait_for_count("accepted", len(TEXTS))
        events = agent.events()
    tag = r"^app:? (- - (-|\[[^]]*\]) )?"
    assert [re.sub(tag, "", event["body"]) for event in events] == TEXTS
    for headers in [event["headers"] for event in events]:
        assert headers["host"] == "relay"
        assert started - 2 < int(headers["timestamp"]) / 1000 <= time.time()


def test_rsyslogs_relp_is_refused_by_name(listen, tmp_path):
    agent, lines = listen("syslog"), tmp_path / "lines"
    lines.write_text("hello\n")
    with rsyslog(lines, agent.port, 'type="omrelp"'):
        agent.wait_for_count("dropped", 1)
    assert agent.count("accepted") == 0
    assert "since it speaks RELP" in agent.messages()


def test_fluents_logger_and_a_tls_client_are_refused_by_name(listen, tmp_path):
    agent = listen("tcp")
    with FluentSender("app", host="127.0.0.1", port=agent.port) as sender:
        sender.emit("web", {"message": "two\nlines"})
    agent.wait_for_count("dropped", 1)
    assert say(agent.port, b"secret", Authority(tmp_path, "ca")) is None
    agent.wait_for_count("dropped", 2)
    assert agent.count("accepted") == 0
    agent.stop()
    assert re.findall(r"since it speaks ([\w ]+);", agent.messages()) == ["Fluent Forward", "TLS"]


def test_grpc_gets_a_status_that_it_does_not_retry(listen):
    agent = listen("http")
    direct = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"ipv4:127.0.0.1:{agent.port}", direct) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        for size in [10, 2_000_000]:
            with pytest.raises(grpc.RpcError) as refused:
                export(bytes(size), timeout=30)
            assert refused.value.code() == grpc.StatusCode.UNIMPLEMENTED
            assert "does not speak gRPC" in refused.value.details()
    assert agent.count("accepted") == 0
    assert "does not speak gRPC" in agent.messages()


def test_nc_gets_an_ok_for_each_line(listen):
    agent = listen("tcp", "acknowledge = true")
    lines = [f"line {number}" for number in range(20_000)]
    command = ["nc", "-N", "127.0.0.1", str(agent.port)]
    answers = subprocess.check_output(command, input="\n".join(lines), text=True, timeout=60)
    assert answers == "OK\n" * len(lines)
    assert agent.bodies() == lines


def test_nc_sends_datagrams(listen):
    agent = listen("udp")
    command = ["nc", "-u", "-q0", "127.0.0.1", str(agent.port)]
    subprocess.run(command, input=b"one\ntwo\n", check=True, timeout=60)
    assert agent.bodies() == ["one", "two"]


def test_https_takes_a_token_and_no_plain_request(listen, tmp_path):
    authority = Authority(tmp_path, "ca")
    agent = listen("http", tls_keys(*authority.issue("server")) + 'token = "t0ken"')
    context = ssl.create_default_context(cafile=authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    client = http.client.HTTPSConnection("127.0.0.1", agent.port, context=context, timeout=30)
    large = "x" * 3_000_000
    for headers, status in [({}, 401), ({"Authorization": "Bearer t0ken"}, 200)]:
        client.request("POST", "/", large, headers)
        answer = client.getresponse()
        assert answer.status == status, answer.read()
        answer.read()
    plain = http.client.HTTPConnection("127.0.0.1", agent.port, timeout=30)
    with pytest.raises((OSError, http.client.HTTPException)):
        plain.request("POST", "/", "plain", {"Authorization": "Bearer t0ken"})
        plain.getresponse()
    assert agent.bodies() == [large]


def test_mutual_tls_admits_only_clients_of_its_authority(listen, tmp_path):
    ours, theirs = Authority(tmp_path, "ours"), Authority(tmp_path, "theirs")
    keys = tls_keys(*ours.issue("server"), f', client_ca_file = "{ours.certificate}"')
    agent = listen("tcp", keys + "acknowledge = true")
    assert say(agent.port, b"nobody", ours) is None
    assert say(agent.port, b"stranger", ours, theirs.issue("client")) is None
    assert say(agent.port, b"friend", ours, ours.issue("client")) == b"OK\n"
    assert agent.bodies() == ["friend"]
    assert agent.messages().count("TLS handshake") == 1


def test_replaced_certificates_are_used_once_they_match(listen, tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    (certificate, key), (new_certificate, new_key) = old.issue("server"), new.issue("server")
    agent = listen("tcp", tls_keys(certificate, key) + "acknowledge = true")
    assert say(agent.port, b"too early", new) is None
    new_certificate.replace(certificate)
    assert say(agent.port, b"between", old) == b"OK\n"
    new_key.replace(key)
    assert say(agent.port, b"after", new) == b"OK\n"
    assert agent.bodies() == ["between", "after"]
    assert "the earlier certificates stay in use" in agent.messages()


def test_a_handshake_that_never_comes_gives_its_place_up(listen, tmp_path):
    authority = Authority(tmp_path, "ca")
    keys = tls_keys(*authority.issue("server")) + "acknowledge = true\nmax_connections = 1"
    agent = listen("tcp", keys)
    with socket.create_connection(("127.0.0.1", agent.port), timeout=30) as silent:
        assert say(agent.port, b"next", authority) == b"OK\n"
        assert silent.recv(1) == b""


def test_a_stop_takes_all_from_a_tls_sender_that_only_writes(listen, tmp_path):
    authority = Authority(tmp_path, "ca")
    agent = listen("syslog", tls_keys(*authority.issue("server")))
    context = ssl.create_default_context(cafile=authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    lines = [f"line {number}" for number in range(50_000)]
    with (
        socket.create_connection(("127.0.0.1", agent.port), timeout=30) as plain,
        context.wrap_socket(plain, server_hostname="127.0.0.1") as stream,
    ):
        agent.process.send_signal(signal.SIGTERM)
        # The half-close has arrived. It must leave nothing unread, or closing would be a reset.
        assert select.select([stream], [], [], 30)[0]
        assert socket.socket.recv(stream, 1, socket.MSG_PEEK) == b""
        stream.sendall("".join(f"{line}\n" for line in lines).encode())
    assert agent.bodies() == lines


def test_a_wrong_key_file_stops_the_start_without_being_quoted(listen, tmp_path):
    certificate, key = Authority(tmp_path, "ca").issue("server")
    key.write_text("-----BEGIN hunter2\n")
    agent = listen("syslog", tls_keys(certificate, key))
    assert agent.process.wait(timeout=90) == 1
    assert f"cannot read the key in {key}" in agent.messages()
    assert "hunter2" not in agent.messages()
