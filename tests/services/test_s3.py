"""The commands and the agent against a real S3 server, judged by boto3."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
from agent import Agent
from kills import survive_kills
from pyarrow import orc
from relay import Relay
from s3 import BUCKET, KEY_ID, SECRET
from s3_gate import COMPLETION, PART, START, UPLOAD_LISTING, Gate, refusal
from tools import BINARIES, free_port, wait_for

FOLDERS = {"a/b": "a%2Fb", "größe": "größe", "c d+e&f": "c d+e&f", "x=1%": "x%3D1%25"}
EVENTS = [{"id": n, "service": list(FOLDERS)[n % len(FOLDERS)]} for n in range(1000)]
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def gate(s3):
    with Gate(s3.port) as gate:
        yield gate


class Lake:
    """A folder of the bucket, and the commands that work on it."""

    def __init__(self, s3, home):
        self.s3, self.home, self.folder = s3, home, home.name
        self.url = f"s3://{BUCKET}/{self.folder}"
        self.agents = []

    def run(self, *arguments, **env):
        command = [BINARIES / "logweir", *arguments]
        env = self.s3.client_env(**env)
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=120, check=False
        )

    def load(self, events, below="", *flags):
        file = self.home / "events.json"
        file.write_text("".join(json.dumps(event) + "\n" for event in events))
        data = self.home / "data"
        done = self.run("load", file, "--to", self.url + below, "--data-dir", data, *flags)
        assert done.returncode == 0, done.stderr
        return done

    def cat(self, path):
        done = self.run("cat", path)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def agent(self, roll='interval = "200ms"', path=None, sink="", env=None, **store):
        sink = f'path = "{path or self.url}"\nformat = "text"\nroll = {{ {roll} }}\n{sink}\n'
        sink += "[sinks.lake.s3]\n"
        sink += "".join(f"{key} = {json.dumps(value)}\n" for key, value in store.items())
        self.agents.append(Agent(self.home, sink, self.s3.client_env(**env or {})))
        return self.agents[-1]

    def start(self, **settings):
        agent = self.agent(**settings)
        agent.start()
        return agent

    def check(self, env=None, **settings):
        return self.run("check", "--connect", self.agent(**settings).config, **env or {})

    def objects(self):
        return self.s3.objects(self.folder)

    def uploads(self):
        return self.s3.uploads(self.folder)

    def ids(self):
        lines = (line for key in self.objects() for line in self.s3.read(key).splitlines())
        return sorted(json.loads(line)["id"] for line in lines)

    def wait_until_delivered(self, agent):
        wait_for("every event", lambda: len(self.ids()) >= agent.sent)

    def finish(self, agent, uploads=()):
        """Checks that every event lands once while the agent runs, and that nothing else stays."""
        self.wait_until_delivered(agent)
        agent.stop()
        assert self.ids() == list(range(agent.sent))
        assert sorted(self.uploads()) == sorted(uploads)


@pytest.fixture
def lake(s3, tmp_path):
    lake = Lake(s3, tmp_path)
    yield lake
    for agent in lake.agents:
        agent.kill()
        print(agent.messages())


def problems(agent):
    return [line for line in agent.messages().splitlines() if "WARN" in line or "ERROR" in line]


def wait_for_problem(agent, text):
    wait_for(f"a message with {text!r}", lambda: any(text in line for line in problems(agent)), 30)


def heap_mib(agent):
    """Leaves out the log's mapped files, which the kernel can drop."""
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) >> 10


@pytest.mark.parametrize("format", ["orc", "parquet", "text", "avro", "sequencefile"])
def test_every_format_is_loaded_and_printed(lake, s3, tmp_path, format):
    lake.load(EVENTS, "", "--format", format)

    [key] = lake.objects()
    s3.fetch(lake.folder, tmp_path / "copy")
    rows = lake.cat(lake.url)
    assert rows == lake.cat(tmp_path / "copy") == lake.cat(f"s3a://{BUCKET}/{key}")
    assert [json.loads(row["body"]) if "body" in row else row for row in rows] == EVENTS
    assert lake.uploads() == []


def test_a_table_is_printed_as_its_events(lake):
    events = [{"ts": "2024-03-05T07:08:09Z", "dt": n, "k": "a/b", "v": [1, "x"][n]} for n in (0, 1)]
    for event in events:
        lake.load([event], "/dt=%Y-%m-%d/k=%{k}", "--time-field", "ts")
    for path in (lake.url, f"{lake.url}/dt=2024-03-05/"):
        lines = lake.run("cat", path, "--events").stdout.splitlines()
        assert sorted(map(json.loads, lines), key=lambda event: event["dt"]) == events


def test_keys_are_the_paths_byte_for_byte(lake):
    lake.load(EVENTS, "/service=%{service}")

    folders = sorted(key.split("/")[1] for key in lake.objects())
    assert folders == sorted(f"service={name}" for name in FOLDERS.values())
    assert sorted(row["id"] for row in lake.cat(lake.url)) == list(range(len(EVENTS)))


def test_a_listing_of_several_pages_is_read_whole(lake):
    events = [{"id": n} for n in range(1050)]
    lake.load(events, "/id=%{id}", "--format", "text")
    assert sorted(row["id"] for row in lake.cat(lake.url)) == list(range(len(events)))


def test_a_second_load_is_skipped_until_the_files_are_gone(lake, s3):
    lake.load(EVENTS)
    [key] = lake.objects()
    lake.load(EVENTS)
    assert lake.objects() == [key]

    compacted = f"{lake.folder}/compacted.orc"
    s3.client.put_object(Bucket=BUCKET, Key=compacted, Body=s3.read(key))
    s3.client.delete_object(Bucket=BUCKET, Key=key)
    lake.url = lake.url.replace("s3://", "s3a://")
    assert "Skipped" in lake.load(EVENTS).stdout

    s3.client.delete_object(Bucket=BUCKET, Key=compacted)
    s3.client.put_object(Bucket=BUCKET, Key=f"{lake.folder}/marker/", Body=b"")
    assert "The table is empty" in lake.load(EVENTS).stdout
    assert lake.cat(lake.url) == EVENTS


def test_cat_skips_hidden_objects_and_reports_what_is_missing(lake, s3):
    lake.load(EVENTS)
    for name in ("_temporary/part.txt", ".hidden", "marker/"):
        body = b"" if name.endswith("/") else b"{}\n"
        s3.client.put_object(Bucket=BUCKET, Key=f"{lake.folder}/{name}", Body=body)
    assert lake.cat(lake.url + "/") == EVENTS

    no_file, no_bucket = lake.run("cat", lake.url[:-1]), lake.run("cat", "s3://missing/folder")
    assert no_file.returncode and "not found" in no_file.stderr
    assert no_bucket.returncode and "NoSuchBucket" in no_bucket.stderr


def test_the_columns_at_the_destination_are_adopted(lake, s3, tmp_path):
    lake.load([{"id": 1, "day": "a/b"}], "/day=%{day}", "--schema", "struct<old:string,id:int>")
    (tmp_path / "data").rename(tmp_path / "forgotten")
    lake.load([{"new": True, "id": 2, "day": "c"}], "/day=%{day}")

    s3.fetch(lake.folder, tmp_path / "copy")
    [file] = (tmp_path / "copy/day=c").iterdir()
    columns = {field.name: str(field.type) for field in orc.ORCFile(file).schema}
    assert list(columns)[:2] == ["old", "id"]
    assert (columns["id"], columns["new"]) == ("int32", "bool")


def test_a_marker_follows_the_files(lake, s3):
    sink = 'time_field = "ts"\nsuccess_marker = "100ms"'
    agent = lake.start(path=lake.url + "/dt=%Y-%m-%d", sink=sink)
    agent.send(10, ts="2024-03-05T07:08:09Z")

    marker = f"{lake.folder}/dt=2024-03-05/_SUCCESS"
    wait_for("the marker", lambda: marker in lake.objects(), 30)
    assert lake.ids() == list(range(10))
    lake.finish(agent)


def test_many_large_files_take_little_memory(lake, s3, gate):
    files, mib_each = 48, 7
    path, store = lake.url + "/n=%{n}", {"endpoint": gate.endpoint, "part_size": "5MiB"}
    agent = lake.start(roll='interval = "1h"', path=path, sink='memory = "16MiB"', **store)
    samples = []
    for _ in range(mib_each):
        for n in range(files):
            agent.send(16, n=n, padding="x" * (64 << 10))
            samples.append(heap_mib(agent))

    def has_sent_a_part_of_each():
        samples.append(heap_mib(agent))
        return len(gate.headers_of(PART)) >= files

    wait_for("a part of each file", has_sent_a_part_of_each, 30)
    print(f"{max(samples)} MiB at most")
    # A part of each file would be 240 MiB.
    assert max(samples) < 100
    assert lake.objects() == []
    agent.stop()

    tags = [s3.client.head_object(Bucket=BUCKET, Key=key)["ETag"] for key in lake.objects()]
    assert [tag[-3:] for tag in tags] == ['-2"'] * files
    assert lake.ids() == list(range(agent.sent))


def test_check_connects_and_leaves_nothing(lake):
    done = lake.check(path=lake.url + "/dt=%Y", sink='success_marker = "1m"')
    assert (done.returncode, done.stderr) == (0, "")
    assert lake.objects() == lake.uploads() == []


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("HEAD", "allow s3:GetObject and s3:ListBucket"),
        ("GET .*list-type", "allow s3:ListBucket"),
        (r"GET /lake/[^?]+$", "allow s3:GetObject (and on a KMS key, kms:Decrypt)"),
        (PART, "kms:GenerateDataKey and kms:Decrypt"),
        (COMPLETION, "kms:GenerateDataKey and kms:Decrypt"),
        (r"PUT [^?]+$", "write a marker"),
    ],
)
def test_check_makes_every_request_of_delivery(lake, gate, request_, expected):
    gate.rules[request_] = lambda: refusal(403, "AccessDenied")
    path, sink = lake.url + "/dt=%Y", 'success_marker = "1m"'
    done = lake.check(path=path, sink=sink, endpoint=gate.endpoint)
    assert done.returncode and expected in done.stderr
    assert lake.objects() == lake.uploads() == []


def test_check_names_the_hidden_file_that_it_may_not_delete(lake, gate):
    gate.rules[r"DELETE [^?]+$"] = lambda: refusal(403, "AccessDenied")
    done = lake.check(endpoint=gate.endpoint)
    [key] = lake.objects()
    assert done.returncode == 0 and f"{key} stays" in done.stderr
    assert key.startswith(f"{lake.folder}/.") and lake.cat(lake.url) == []


def test_check_names_the_version_that_object_lock_keeps(lake, s3):
    s3.client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    s3.client.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration=lock)
    done = lake.check(path="s3://locked/folder")

    [version] = s3.client.list_object_versions(Bucket="locked")["Versions"]
    assert done.returncode == 0 and f"{version['Key']} stays" in done.stderr
    assert "Contents" not in s3.client.list_objects_v2(Bucket="locked")


def has_checksum(headers):
    return any(name.startswith("x-amz-checksum-") for name in headers)


def like_object_lock(line, headers):
    message = "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Part requests"
    if line.startswith("PUT") and not has_checksum(headers):
        return refusal(400, "InvalidRequest", message=f"{message} with Object Lock parameters")


def like_backblaze(_, headers):
    message = "Unsupported header 'x-amz-checksum-sha256' received for this API call."
    return refusal(400, "InvalidArgument", message=message) if has_checksum(headers) else None


def like_cloudflare(_, headers):
    message = "Header 'x-amz-checksum-algorithm' with value 'SHA256' not implemented"
    return refusal(501, "NotImplemented", message=message) if has_checksum(headers) else None


@pytest.mark.parametrize("judge", [like_object_lock, like_backblaze, like_cloudflare])
def test_checksums_are_sent_unless_the_server_takes_none(lake, gate, judge):
    gate.judge = judge
    sink = 'time_field = "ts"\nsuccess_marker = "100ms"'
    store = {"endpoint": gate.endpoint, "part_size": "5MiB"}
    agent = lake.start(roll="count = 70", path=lake.url + "/dt=%Y", sink=sink, **store)
    agent.send(70, ts="2024-03-05T07:08:09Z", padding="x" * 100_000)
    wait_for("the marker", lambda: f"{lake.folder}/dt=2024/_SUCCESS" in lake.objects(), 30)
    lake.finish(agent)
    assert len(gate.headers_of(PART)) == 2 and problems(agent) == []


def test_object_lock_without_checksums_is_explained(lake, gate):
    gate.judge = like_object_lock
    done = lake.check({"AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}, endpoint=gate.endpoint)
    assert done.returncode and "unset AWS_REQUEST_CHECKSUM_CALCULATION" in done.stderr


def test_encryption_goes_with_the_requests_that_make_objects_and_no_others(lake, gate):
    gate.judge = lambda line, headers: (
        refusal(400, "InvalidArgument")
        if ("x-amz-server-side-encryption" in headers) != bool(re.match(START, line))
        else None
    )
    done = lake.check(endpoint=gate.endpoint, encryption="AES256")
    assert done.returncode == 0, done.stderr
    assert {sent["x-amz-server-side-encryption"] for sent in gate.headers_of(START)} == {"AES256"}


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("GET", refusal(403, "InvalidObjectState")),
        ("GET", refusal(403, "AccessDenied")),
        ("GET", refusal(400, "KMS.DisabledException")),
        ("HEAD", (400, "")),
    ],
    ids=["archived", "another key", "a disabled key", "a customer's key"],
)
def test_an_old_file_that_cannot_be_read_is_passed_over(lake, s3, gate, tmp_path, method, reply):
    lake.load([{"old": "a", "id": n, "dt": 2020 + n} for n in range(3)], "/dt=%{dt}")
    [record] = s3.objects(f"{lake.folder}/.logweir-schema")
    s3.client.delete_object(Bucket=BUCKET, Key=record)
    gate.rules[f"{method} /lake/[^?]*202[01]/part"] = lambda: reply
    sink = f'path = "{lake.url}/dt=%{{dt}}"\nroll = {{ count = 1 }}'
    agent = Agent(tmp_path / "new", sink, s3.client_env(AWS_ENDPOINT_URL=gate.endpoint))
    lake.agents.append(agent)
    agent.start()
    agent.send(1, dt=2027)

    wait_for("the new file", lambda: len(lake.objects()) == 4, 30)
    s3.fetch(f"{lake.folder}/dt=2027", tmp_path / "copy")
    [file] = (tmp_path / "copy").iterdir()
    assert orc.ORCFile(file).schema.names[:2] == ["old", "id"]
    [warning] = problems(agent)
    assert "not adopted (nor are those of 1 more" in warning


def test_an_archived_schema_record_is_rebuilt_from_the_files(lake, s3, gate):
    lake.load([{"old": "a", "id": 0}])
    gate.rules["GET /lake/[^?]*/00000001.json"] = lambda: refusal(403, "InvalidObjectState")
    lake.load([{"id": 1.5}], "", "--store", f"endpoint={gate.endpoint}")
    assert {"_rescued": '{"id":1.5}'} in lake.cat(lake.url)
    assert len(s3.objects(f"{lake.folder}/.logweir-schema")) == 2


def test_a_server_without_conditional_writes_serves_one_writer(lake, gate):
    gate.judge = lambda _, headers: "if-none-match" in headers and refusal(501, "NotImplemented")
    loaded = lake.load(EVENTS, "", "--store", f"endpoint={gate.endpoint}")
    assert "give its table only one writer" in loaded.stderr
    assert lake.cat(lake.url) == EVENTS


@pytest.mark.parametrize(
    "reply",
    [refusal(400, "InvalidPart"), refusal(400, "EntityTooSmall"), refusal(200, "InvalidPartOrder")],
)
def test_an_upload_that_is_refused_for_good_is_made_again(lake, gate, reply):
    doomed = []

    def refuse_the_first_upload(line, _):
        if re.match(COMPLETION, line):
            doomed.append(line)
            return reply if line == doomed[0] else None

    gate.judge = refuse_the_first_upload
    agent = lake.start(endpoint=gate.endpoint)
    agent.send(10)
    lake.finish(agent)
    [problem] = problems(agent)
    assert "refused for good" in problem and len(gate.headers_of(START)) == 2


def test_a_key_that_is_too_long_makes_a_dead_letter(lake):
    agent = lake.start(path=lake.url + "/%{v}" * 4)
    assert agent.post(json.dumps({"id": -1, "v": "x" * 250}).encode()) == 1
    agent.send(10, v="x" * 220)
    lake.finish(agent)
    assert "longer than the store allows" in lake.run("dead-letters", "list", agent.config).stdout


def test_a_directory_bucket_has_its_uploads_listed_by_folder(lake, s3, gate):
    bucket = "lake--use1-az4--x-s3"
    s3.client.create_bucket(Bucket=bucket)
    other = s3.client.create_multipart_upload(Bucket=bucket, Key="folder/other")["UploadId"]
    message = "This bucket does not support a prefix that does not end in a delimiter."
    listing = f"(?={UPLOAD_LISTING})(?!.*prefix=folder%2F(&|$))"
    gate.rules[listing] = lambda: refusal(400, "InvalidRequest", message=message)
    done = lake.check(path=f"s3://{bucket}/folder", endpoint=gate.endpoint)

    assert (done.returncode, done.stderr) == (0, "")
    left = s3.client.list_multipart_uploads(Bucket=bucket)["Uploads"]
    assert [upload["UploadId"] for upload in left] == [other]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"path": "s3://missing/folder"}, "create the bucket"),
        ({"path": "s3://127.0.0.1:1/folder"}, "no bucket's name"),
        ({"access_key_id": KEY_ID, "secret_access_key": "hush"}, "credentials from the settings"),
        ({"access_key_id": "hush", "secret_access_key": "hush"}, "credentials from the settings"),
        ({"secret_access_key": "hush"}, "access_key_id"),
        ({"endpoint": f"http://127.0.0.1:{free_port()}"}, "Connection refused"),
        ({"endpoint": "http://me:hush@127.0.0.1:1"}, "without a password"),
        ({"endpoint": "127.0.0.1:1"}, "give a URL"),
        ({"profile": "missing"}, "no profile `missing`"),
        ({"ca_file": "agent.toml"}, "PEM"),
        ({"buffer_dir": "missing"}, "`buffer_dir`"),
        ({"part_size": "1MiB"}, "at least 5"),
    ],
)
def test_check_names_a_wrong_setting_and_no_secret(lake, settings, expected):
    done = lake.check(**settings)
    assert done.returncode and expected in done.stderr
    assert not re.search(f"hush|{SECRET}", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("request_", "reply", "expected"),
    [
        ("", refusal(301, "PermanentRedirect"), "not in us-east-1, so set its `region`"),
        ("", refusal(400, "AuthorizationHeaderMalformed"), "set its `region`"),
        ("", refusal(400, "InvalidToken", "<Token-0>hush</Token-0>"), "check the credentials"),
        (START, refusal(403, "AccessDenied"), "allow s3:PutObject"),
        ("DELETE", refusal(403, "AccessDenied"), "allow s3:AbortMultipartUpload"),
        ("", (404, "<html>hush</html>"), "is an S3 server"),
    ],
)
def test_check_explains_a_refusal(lake, gate, request_, reply, expected):
    gate.rules[request_] = lambda: reply
    done = lake.check(endpoint=gate.endpoint)
    assert done.returncode and expected in done.stderr
    assert "hush" not in done.stderr


def test_a_private_authority_is_trusted_only_when_named(lake, s3):
    endpoint = f"https://127.0.0.1:{s3.tls_port}"
    assert "`ca_file`" in lake.check(endpoint=endpoint).stderr
    done = lake.check(endpoint=endpoint, ca_file=str(s3.certificate))
    assert done.returncode == 0, done.stderr


def test_settings_reach_the_request(lake, gate):
    gate.rules[START] = lambda: refusal(403, "AccessDenied")
    settings = {"region": "eu-west-3", "storage_class": "STANDARD_IA", "kms_key_id": "ours"}
    lake.check(endpoint=gate.endpoint, **settings)

    [headers] = gate.headers_of(START)
    assert "/eu-west-3/s3/" in headers["authorization"]
    assert headers["x-amz-storage-class"] == "STANDARD_IA"
    assert headers["x-amz-server-side-encryption"] == "aws:kms"
    assert headers["x-amz-server-side-encryption-aws-kms-key-id"] == "ours"


def test_the_bucket_can_be_in_the_host_name(lake, gate):
    gate.rules[""] = lambda: refusal(403, "AccessDenied")
    lake.check({"HTTP_PROXY": gate.endpoint}, endpoint="http://localhost:1", path_style=False)
    assert gate.seen[0][0].startswith(f"GET http://{BUCKET}.localhost:1/?")


def test_missing_credentials_are_named(lake, gate):
    gate.rules[""] = lambda: (404, "")
    done = lake.check(NO_KEYS | {"AWS_METADATA_ENDPOINT": gate.endpoint})
    assert done.returncode and "no credentials came from" in done.stderr


def test_replaced_credentials_are_picked_up(lake, tmp_path):
    file = tmp_path / "credentials"
    profiles = "[default]\naws_access_key_id = x\n\n# Ours\n[etl]\naws_access_key_id = {}\n"
    profiles += "aws_secret_access_key={}\n"
    file.write_text(profiles.format(KEY_ID, "hush"))
    env = {"AWS_SHARED_CREDENTIALS_FILE": file, "AWS_PROFILE": "etl", "LOGWEIR_LOG": "trace"}
    agent = lake.start(env=NO_KEYS | env)
    agent.send(10)
    wait_for_problem(agent, "credentials from the profile `etl`")

    file.write_text(profiles.format(KEY_ID, SECRET))
    lake.finish(agent)
    assert not re.search(f"hush|{SECRET}", agent.messages())


def test_a_wrong_bucket_leaves_nothing_to_finish(lake):
    first = lake.start(path="s3://missing/folder")
    first.send(10)
    wait_for_problem(first, "NoSuchBucket")
    first.kill()

    agent = lake.start()
    agent.sent = first.sent
    lake.finish(agent)
    assert len(problems(agent)) == 1


def test_a_restart_aborts_its_own_uploads_and_no_others(lake, s3):
    first = lake.start(roll='count = 100, interval = "1h"', path=lake.url + "/s=%{service}")
    first.send(99, service="a/b ö+&", padding="x" * 100_000)
    [(key, _)] = wait_for("an upload", lake.uploads)
    first.kill()
    # As if the reply to an earlier start had been lost.
    s3.client.create_multipart_upload(Bucket=BUCKET, Key=key)
    others = [
        (other, s3.client.create_multipart_upload(Bucket=BUCKET, Key=other)["UploadId"])
        for other in (key + ".more", f"{lake.folder}/other")
    ]

    agent = lake.start()
    agent.sent = first.sent
    lake.finish(agent, uploads=others)


@pytest.mark.parametrize("before", [PART, COMPLETION], ids=["empty", "staged"])
def test_an_expired_upload_is_made_again(lake, s3, gate, before):
    def expire():
        gate.rules = {}
        [(key, id)] = lake.uploads()
        s3.client.abort_multipart_upload(Bucket=BUCKET, Key=key, UploadId=id)

    gate.rules[before] = expire
    agent = lake.start(endpoint=gate.endpoint)
    agent.send(10)
    lake.finish(agent)
    assert len(gate.headers_of(START)) == 2
    assert len(problems(agent)) == (before == COMPLETION)


def test_a_staged_upload_is_completed_after_a_kill(lake, gate):
    gate.rules[COMPLETION] = lambda: refusal(200, "InternalError")
    agent = lake.start(endpoint=gate.endpoint)
    agent.send(10)
    wait_for_problem(agent, "InternalError")
    agent.kill()

    gate.rules = {}
    agent.start()
    lake.finish(agent)
    assert len(gate.headers_of(START)) == 1


def test_an_object_under_the_final_name_is_not_replaced(lake, s3, gate):
    def take_the_name():
        [(key, _)] = lake.uploads()
        s3.client.put_object(Bucket=BUCKET, Key=key, Body=b"theirs")

    gate.rules[PART] = take_the_name
    agent = lake.start(endpoint=gate.endpoint)
    agent.send(10)
    wait_for_problem(agent, "another object")
    [key] = lake.objects()
    assert s3.read(key) == b"theirs"

    s3.client.delete_object(Bucket=BUCKET, Key=key)
    lake.finish(agent)


@pytest.mark.parametrize("doomed", [b"?uploads", b"partNumber=", b"<CompleteMultipartUpload"])
def test_a_lost_reply_repeats_and_leaves_nothing(lake, s3, doomed):
    with Relay(s3.port) as relay:
        relay.doomed = doomed
        agent = lake.start(endpoint=f"http://127.0.0.1:{relay.port}")
        agent.send(10)
        lake.finish(agent)
        assert relay.doomed is None


def test_a_part_survives_a_stray_error_and_a_slow_uplink(lake, gate):
    answers = iter([lambda: refusal(503, "SlowDown"), lambda: time.sleep(2.5)])
    gate.rules[PART] = lambda: next(answers, lambda: None)()
    agent = lake.start(roll="count = 70", endpoint=gate.endpoint, call_timeout="2s")
    agent.send(70, padding="x" * 100_000)
    lake.finish(agent)
    assert len(gate.headers_of(PART)) == 2
    assert problems(agent) == []


def test_known_uploads_are_aborted_though_they_may_not_be_listed(lake, gate):
    gate.rules[UPLOAD_LISTING] = gate.rules[PART] = lambda: refusal(403, "AccessDenied")
    agent = lake.start(endpoint=gate.endpoint)
    agent.send(10)
    wait_for("two abandoned uploads", lambda: len(gate.headers_of(UPLOAD_LISTING)) >= 2)

    gate.rules = {UPLOAD_LISTING: gate.rules[UPLOAD_LISTING]}
    lake.finish(agent)
    assert agent.messages().count("s3:ListBucketMultipartUploads") == 1


@pytest.mark.parametrize("outage", ["down at the start", "killed", "frozen"])
def test_an_outage_is_logged_once_and_needs_no_restart(lake, s3, outage):
    agent = lake.agent(path=lake.url + "/n=%{n}", call_timeout="2s")
    if outage == "down at the start":
        s3.gateway.kill()
        agent.start()
    else:
        agent.start()
        agent.send(10, n=0)
        lake.wait_until_delivered(agent)
        (s3.gateway.kill if outage == "killed" else s3.gateway.freeze)()
    for n in range(30):
        agent.send(10, n=n)
        time.sleep(0.1)
    wait_for_problem(agent, "call_timeout" if outage == "frozen" else s3.endpoint)

    s3.heal()
    lake.finish(agent)
    assert len(problems(agent)) == 1


def test_a_hundred_kills_lose_repeat_and_leave_nothing(lake, s3, tmp_path):
    survive_kills(lake.url, s3.fetch_command(), s3.client_env(), tmp_path)
    assert lake.objects() and lake.uploads() == []
