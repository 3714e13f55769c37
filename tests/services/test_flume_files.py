"""Real Flume and `logweir agent` run the same file on the same input, and must write the same."""

import json
import os
import re
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from flume import Flume
from hdfs import CHEAP_JVM, JVM
from tools import BINARIES, OTHER_ZONE, free_port, libraries, wait_for

# Each has a channel of its own, and writes under a folder of its name.
HDFS_SINKS = {
    "text": """
        hdfs.path = ${sys:out}/text/%{service}/%{absent}/%Y-%m-%d/%H%M
        hdfs.filePrefix = %{site}-%{level}
        hdfs.fileSuffix = .log
        hdfs.fileType = DataStream
        hdfs.round = true
        hdfs.roundValue = 7
        hdfs.roundUnit = minute
        hdfs.rollCount = 3""",
    "escapes": """
        hdfs.path = file://${sys:out}/escapes/%y_%n_%e_%j_%a_%A_%b_%B/%k_%I_%l_%p_%S_%z/%D/%s_%t_%%
        hdfs.fileType = DataStream
        hdfs.timeZone = America/St_Johns
        hdfs.round = true
        hdfs.roundValue = 5
        hdfs.roundUnit = hour
        serializer = header_and_text""",
    "gzip": """
        hdfs.path = ${sys:out}/gzip/%[localhost]
        hdfs.fileType = CompressedStream
        hdfs.codeC = gzip
        hdfs.rollSize = 200""",
    "sequence": """
        hdfs.path = ${sys:out}/sequence/%Y%m%d""",
    "blocks": """
        hdfs.path = ${sys:out}/blocks
        hdfs.writeFormat = Text
        hdfs.codeC = org.apache.hadoop.io.compress.BZip2Codec
        hdfs.rollCount = 0""",
    "avro": """
        hdfs.path = ${sys:out}/avro/dt=%Y-%m-%d
        hdfs.fileType = DataStream
        hdfs.timeZone = GMT-8
        serializer = avro_event
        serializer.compressionCodec = snappy""",
}
CHANNELS = [*HDFS_SINKS, "roll"]
SOURCES = rf"""
    a1.sources = web lines
    a1.sources.web.type = http
    a1.sources.web.bind = 127.0.0.1
    a1.sources.web.port = ${{sys:web}}
    a1.sources.web.channels = {" ".join(CHANNELS)}
    a1.sources.web.selector.type = multiplexing
    a1.sources.web.selector.header = level
    a1.sources.web.selector.mapping.INFO = text sequence avro
    a1.sources.web.selector.mapping.WARN = text gzip roll
    a1.sources.web.selector.optional.ERROR = blocks
    a1.sources.web.selector.default = escapes
    a1.sources.web.interceptors = quiet parse mask site strip host
    a1.sources.web.interceptors.quiet.type = regex_filter
    a1.sources.web.interceptors.quiet.regex = \\sDEBUG\\s
    a1.sources.web.interceptors.quiet.excludeEvents = true
    a1.sources.web.interceptors.parse.type = regex_extractor
    a1.sources.web.interceptors.parse.regex = ^\\[(.+?)\\] (\\p{{Upper}}+)
    a1.sources.web.interceptors.parse.serializers = time level
    a1.sources.web.interceptors.parse.serializers.time.name = timestamp
    a1.sources.web.interceptors.parse.serializers.time.pattern = dd.MM.yyyy HH:mm:ss,SSS
    a1.sources.web.interceptors.parse.serializers.time.type = \
        org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer
    a1.sources.web.interceptors.parse.serializers.level.name = level
    a1.sources.web.interceptors.mask.type = search_replace
    a1.sources.web.interceptors.mask.searchPattern = card=(\\d{{2}})\\d+(?<rest>.*)$
    a1.sources.web.interceptors.mask.replaceString = \\$$1x${{rest}}!
    a1.sources.web.interceptors.site.type = static
    a1.sources.web.interceptors.site.key = site
    a1.sources.web.interceptors.site.value = paris
    a1.sources.web.interceptors.strip.type = remove_header
    a1.sources.web.interceptors.strip.matching = tok.n
    a1.sources.web.interceptors.host.type = host
    a1.sources.lines.type = netcat
    a1.sources.lines.bind = 127.0.0.1
    a1.sources.lines.port = ${{sys:lines}}
    a1.sources.lines.channels = roll
"""
ROLL = """
    a1.sinks.roll.type = file_roll
    a1.sinks.roll.channel = roll
    a1.sinks.roll.sink.directory = ${sys:out}/roll
    a1.sinks.roll.sink.rollInterval = 0
    a1.sinks.roll.sink.pathManager.prefix = all-
    a1.sinks.roll.sink.pathManager.extension = txt
"""
LINES = [b"plain\n", b"from Windows\r\n", b"\n", b"the end\n"]
TAILING = """
    a1.sources = logs
    a1.sources.logs.type = TAILDIR
    a1.sources.logs.channels = roll
    a1.sources.logs.filegroups = app
    a1.sources.logs.filegroups.app = ${sys:logs}/app-\\\\d+.log
    a1.sources.logs.positionFile = ${sys:logs}/positions.json
    a1.sources.logs.writePosInterval = 100
"""


def configuration(sources, channels):
    lines = [
        sources,
        ROLL,
        *(f"a1.{kind} = {' '.join(channels)}" for kind in ("channels", "sinks")),
    ]
    for name in channels:
        lines += [f"a1.channels.{name}.type = memory", f"a1.channels.{name}.keep-alive = 0"]
        if name in HDFS_SINKS:
            keys = ["type = hdfs", f"channel = {name}", "hdfs.idleTimeout = 2"]
            keys += HDFS_SINKS[name].strip().splitlines()
            lines += [f"a1.sinks.{name}.{key.strip()}" for key in keys]
    return "\n".join(lines)


def events():
    for n in range(60):
        level = ["INFO", "WARN", "INFO", "ERROR", "DEBUG", "FATAL"][n % 6]
        time = f"{31 - n // 30}.12.2023 {23 - n // 40 * 12}:{n // 4:02}:{n:02},{n * 7:03}"
        body = f"[{time}] {level} größe {n} card=1234{n}٣ paid" + "\r" * (n % 5 == 0)
        headers = {"service": ["shop", "bank"][n // 14 % 2], "token": "t", "tokens": "kept"}
        yield {"headers": headers | ({"site": "oslo"} if n % 9 == 0 else {}), "body": body}


def send(web, lines):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(
        f"http://127.0.0.1:{web}/",
        json.dumps(list(events()), ensure_ascii=False).encode(),
        {"Content-Type": "application/json; charset=UTF-8"},
    )
    with direct.open(request, timeout=30) as answer:
        assert answer.status == 200
    with socket.create_connection(("127.0.0.1", lines), timeout=30) as connection:
        connection.sendall(b"".join(LINES))
        assert connection.makefile("rb").read(3 * len(LINES)) == b"OK\n" * len(LINES)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def flags_for(out, **properties):
    (out / "roll").mkdir(parents=True)
    properties |= {"out": out, "user.timezone": OTHER_ZONE, "file.encoding": "UTF-8"}
    properties |= {"user.language": "en", "user.country": "US"}
    return [f"-D{name}={value}" for name, value in properties.items()]


@contextmanager
def logweir(home, properties, flags):
    """Is stopped cleanly after the `with`, which publishes what is open."""
    home.mkdir()
    (home / "flume.conf").write_text(properties)
    command = [BINARIES / "logweir", "agent", "-n", "a1", "-f", "flume.conf", "-Xmx1g", *flags]
    # So that no Hadoop of this machine takes the paths for its own.
    environment = os.environ | {"HOME": str(home), "HADOOP_CONF_DIR": str(home)}
    with subprocess.Popen(command, cwd=home, env=environment) as agent:
        try:
            yield agent
            agent.send_signal(signal.SIGTERM)
            assert agent.wait(timeout=90) == 0
        finally:
            agent.kill()


def finished(out):
    """Hadoop's checksum files are hidden."""
    files = (path for path in out.rglob("[!.]*") if path.is_file() and path.suffix != ".tmp")
    return sorted(files)


def rolled(out):
    return b"".join(file.read_bytes() for file in finished(out / "roll"))


def in_order(record):
    """The order of a Java map depends on how it grew, so that of headers in text may differ."""
    if not isinstance(record, str):
        return record
    return re.sub(r"^\{(.*?)\} ", lambda headers: str(sorted(headers[1].split(", "))), record)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """For Flume and for logweir: each file's name without its number, and what Java read in it."""
    home = tmp_path_factory.mktemp("files")
    theirs, ours = home / "theirs", home / "ours"
    properties = configuration(SOURCES, CHANNELS)
    ports = {"web": free_port(), "lines": free_port()}
    with logweir(home / "logweir", properties, flags_for(ours, **ports)) as agent:
        wait_for("logweir", lambda: agent.poll() is not None or all(map(listens, ports.values())))
        assert agent.poll() is None
        send(**ports)

    ports = {"web": free_port(), "lines": free_port()}
    with Flume(home / "flume", properties, flags=flags_for(theirs, **ports)) as flume:
        flume.wait_for("Flume", lambda: all(map(listens, ports.values())))
        send(**ports)
        # If it writes less, the comparison says more than a timeout.
        with suppress(TimeoutError):
            flume.wait_for("files", lambda: len(finished(theirs)) >= len(finished(ours)))
            flume.wait_for("the last line", lambda: rolled(theirs).endswith(LINES[-1]))
        flume.stop()

    command = ["java", *CHEAP_JVM, "-cp", f"{libraries(JVM / 'flume.xml')}/*"]
    command += [JVM / "FlumeRecords.java", *finished(theirs), *finished(ours)]
    records = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def listing(out):
        def name(file):
            return str(file.relative_to(out).with_name(re.sub(r"\d{13}", "N", file.name)))

        return [(name(file), [*map(in_order, records[str(file)])]) for file in finished(out)]

    return listing(theirs), listing(ours)


@pytest.mark.parametrize(
    ("sink", "kind", "count"),
    [
        ("text", "text", 30),
        ("escapes", "text", 20),
        ("gzip", "text GzipCodec", 10),
        ("sequence", "sequence BytesWritable NONE", 20),
        ("blocks", "sequence Text BLOCK.bz2", 10),
        ("avro", "avro snappy", 20),
        ("roll", "text", 10 + len(LINES)),
    ],
)
def test_both_write_the_same_folders_files_and_records(written, sink, kind, count):
    theirs, ours = ([file for file in files if file[0].startswith(f"{sink}/")] for files in written)
    assert ours == theirs
    assert all(records[0].startswith(kind) for _, records in theirs)
    assert sum(len(records) - 1 for _, records in theirs) == count


def test_tailing_goes_on_where_flume_stopped(tmp_path):
    logs, theirs, ours = (tmp_path / name for name in ("logs", "theirs", "ours"))
    logs.mkdir()
    (logs / "app-1.log").write_bytes(b"one\r\ntwo\n")
    (logs / "app-2.log").write_bytes("drei größer\nfo".encode())
    (logs / "other.log").write_bytes(b"never\n")
    properties = configuration(TAILING, ["roll"])
    with Flume(tmp_path / "flume", properties, flags=flags_for(theirs, logs=logs)) as flume:
        flume.wait_for("three lines", lambda: rolled(theirs).count(b"\n") == 3)
        flume.stop()

    for name, more in [("app-1.log", b"five\n\n"), ("app-2.log", b"ur\n"), ("app-3.log", b"six\n")]:
        with (logs / name).open("ab") as file:
            file.write(more)
    properties = properties.replace("rollInterval = 0", "rollInterval = 1")
    with logweir(tmp_path / "logweir", properties, flags_for(ours, logs=logs)):
        wait_for("four lines", lambda: rolled(ours).count(b"\n") >= 4)
    assert sorted(rolled(theirs).decode().splitlines()) == ["drei größer", "one", "two"]
    assert sorted(rolled(ours).decode().splitlines()) == ["", "five", "four", "six"]
