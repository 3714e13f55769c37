"""Avro RPC between logweir and a real Flume, in both directions."""

import json
import signal
import socket
import struct
import subprocess
from contextlib import contextmanager

import pytest
from flume import Flume
from tls_front import Authority
from tools import BINARIES, free_port, logweir, wait_for

WAYS = ["plain", "deflate", "tls"]
CAPACITY = 100


def long(number):
    number, out = number << 1, bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def sized(data):
    return long(len(data)) + data


def put(port, events):
    """Calls `appendBatch` by hand, so that the input does not depend on our own encoder."""
    call = bytes(34) + b"\0" + sized(b"appendBatch") + long(len(events))
    for headers, body in events:
        for name, value in headers.items():
            call += long(1) + sized(name.encode()) + sized(value.encode())
        call += b"\0" + sized(body)
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(struct.pack(">iii", 1, 1, len(call) + 1) + call + b"\0")
        answer = connection.makefile("rb")
        _, _, length = struct.unpack(">iii", answer.read(12))
        assert answer.read(length).endswith(bytes(3))


def stored(folder):
    published = folder.exists() and any(folder.glob("*.avro"))
    lines = logweir("cat", folder).stdout.split("\n")[:-1] if published else []
    return [json.loads(line) for line in lines]


@contextmanager
def agent(home, config):
    home.mkdir()
    (home / "agent.toml").write_text(config)
    with (home / "agent.log").open("wb") as log:
        process = subprocess.Popen([BINARIES / "logweir", "run", home / "agent.toml"], stderr=log)
    try:
        count = config.count("listen = ")
        messages = (home / "agent.log").read_text
        wait_for("the agent to listen", lambda: messages().count("listening on") == count)
        yield home
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        print((home / "agent.log").read_text())


class Relay:
    """For each way, Flume takes events on one port and sends them on to another."""

    def __init__(self, home):
        self.authority = Authority(home, "authority")
        self.certificate, self.key = self.authority.issue("server")
        self.ports = {way: (free_port(), free_port()) for way in [*WAYS, "small"]}
        keys, trusted = home / "keys.p12", home / "trusted.p12"
        export = ["openssl", "pkcs12", "-export", "-passout", "pass:secret", "-out", keys]
        subprocess.run([*export, "-in", self.certificate, "-inkey", self.key], check=True)
        trust = ["keytool", "-importcert", "-noprompt", "-storepass", "secret"]
        subprocess.run(
            [*trust, "-keystore", trusted, "-file", self.authority.certificate], check=True
        )
        deflate = {"compression-type": "deflate"}
        special = {
            ("sources", "deflate"): deflate,
            ("sinks", "deflate"): deflate,
            ("sources", "tls"): {"ssl": "true", "keystore": keys, "keystore-password": "secret"},
            ("sinks", "tls"): {
                "ssl": "true",
                "truststore": trusted,
                "truststore-password": "secret",
            },
            ("channels", "small"): {"byteCapacity": 200_000, "keep-alive": 0},
        }
        parts = {"sources": {}, "channels": {}, "sinks": {}}
        for way, (inward, onward) in self.ports.items():
            parts["sources"][way] = {
                "type": "avro",
                "bind": "127.0.0.1",
                "port": inward,
                "channels": way,
            }
            parts["channels"][way] = {
                "type": "memory",
                "capacity": 100_000,
                "transactionCapacity": CAPACITY,
                "keep-alive": 1,
            }
            parts["sinks"][way] = {
                "type": "avro",
                "hostname": "127.0.0.1",
                "port": onward,
                "channel": way,
            }
        lines = [f"a1.{kind} = {' '.join(self.ports)}" for kind in parts]
        for kind, named in parts.items():
            for way, settings in named.items():
                settings |= special.get((kind, way), {})
                lines += [f"a1.{kind}.{way}.{key} = {value}" for key, value in settings.items()]
        self.flume = Flume(home / "flume", "\n".join(lines))

    def collector(self):
        keys = {
            "deflate": 'compression = "deflate"',
            "tls": f'tls = {{ cert_file = "{self.certificate}", key_file = "{self.key}" }}',
        }
        return "".join(
            f"""
            [channels.{way}]
            max_size = "64MiB"
            [sources.{way}]
            type = "avro"
            channel = "{way}"
            listen = {onward}
            {keys.get(way, "")}
            [sinks.{way}]
            type = "files"
            channel = "{way}"
            path = "{way}"
            format = "avro"
            roll.interval = "100ms"
            """
            for way, (_, onward) in self.ports.items()
        )

    def sink(self, way):
        keys = {
            "deflate": 'compression = "deflate"',
            "tls": f'ca_file = "{self.authority.certificate}"',
        }
        return (
            f'[sinks.flume]\ntype = "avro"\naddress = {self.ports[way][0]}\n{keys.get(way, "")}\n'
        )


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    home = tmp_path_factory.mktemp("rpc")
    relay = Relay(home)
    with agent(home / "collector", relay.collector()) as relay.collected, relay.flume:
        for way in relay.ports:
            started = f"Avro source {way} started"
            relay.flume.wait_for(started, lambda started=started: started in relay.flume.messages())
        yield relay


def edge(relay, way, port):
    local = '[sinks.local]\ntype = "files"\npath = "local"\nformat = "avro"\n'
    return f'[sources.rpc]\ntype = "avro"\nlisten = {port}\n{relay.sink(way)}{local}'


@pytest.mark.parametrize("way", WAYS)
def test_events_come_back_through_flume_intact_and_in_order(relay, way, tmp_path):
    events = [({}, b""), ({str(n): "" for n in range(70)}, bytes(range(256)) * 2000)]
    events += [({"n": str(n), "é\n": "日本"}, b"\0\xff\n%d" % n) for n in range(3000)]
    port = free_port()
    with agent(tmp_path / "edge", edge(relay, way, port)) as home:
        assert logweir("check", "--connect", home / "agent.toml").returncode == 0
        put(port, events)
        relay.flume.wait_for(
            "all events", lambda: len(stored(relay.collected / way)) >= len(events)
        )
    direct = stored(home / "local")
    assert [event["headers"] for event in direct] == [headers for headers, _ in events]
    assert stored(relay.collected / way) == direct
    # The sink's first batches were above Flume's transactionCapacity.
    assert f"capacity {CAPACITY} full" in relay.flume.messages()


def test_an_event_that_flumes_channel_cannot_hold_is_a_dead_letter(relay, tmp_path):
    port = free_port()
    config = edge(relay, "small", port).replace("[sinks.local]", "batch_size = 10\n[sinks.local]")
    with agent(tmp_path / "edge", config) as home:
        put(port, [({}, bytes(300_000))] + [({}, b"%d" % n) for n in range(1000)])
        relay.flume.wait_for("the others", lambda: len(stored(relay.collected / "small")) == 1000)
    [letters] = home.glob("data/main/dead-letters/flume/*.jsonl")
    [letter] = letters.read_text().splitlines()
    assert "answers FAILED" in json.loads(letter)["reason"]


@pytest.mark.parametrize(
    ("way", "keys", "words"),
    [
        ("deflate", "", "the same `compression`"),
        ("plain", 'compression = "deflate"', "the same `compression`"),
        ("tls", "tls = true", "`ca_file`"),
    ],
)
def test_check_names_a_setting_that_differs_from_flumes(relay, way, keys, words, tmp_path):
    sink = f'[sinks.s]\ntype = "avro"\naddress = {relay.ports[way][0]}\nconnect_timeout = "2s"\n'
    (tmp_path / "agent.toml").write_text(sink + keys)
    checked = logweir("check", "--connect", tmp_path / "agent.toml")
    assert checked.returncode == 1
    assert words in checked.stdout + checked.stderr


def test_the_sink_shows_its_certificate_to_a_source_that_asks(tmp_path):
    authority, port = Authority(tmp_path, "authority"), free_port()
    (certificate, key), ca = authority.issue("both"), authority.certificate
    identity = f'cert_file = "{certificate}"\nkey_file = "{key}"\n'
    source = f'[sources.rpc]\ntype = "avro"\nlisten = {port}\n[sources.rpc.tls]\n{identity}'
    sink = f'[sinks.s]\ntype = "avro"\naddress = {port}\nca_file = "{ca}"\n'
    with agent(tmp_path / "far", f'{source}client_ca_file = "{ca}"\n[sinks.s]\ntype = "null"\n'):
        for config, code in [(sink, 1), (sink + identity, 0)]:
            (tmp_path / "agent.toml").write_text(config)
            assert logweir("check", "--connect", tmp_path / "agent.toml").returncode == code
