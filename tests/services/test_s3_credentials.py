"""Every source of AWS credentials, against one mock that stands for S3 and for all of them."""

import hashlib
import json
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from agent import Agent
from s3_gate import Gate, refusal
from tools import BINARIES, free_port, wait_for

ROLE = "arn:aws:iam::111122223333:role/writer"
FOREVER = "2999-01-01T00:00:00Z"
BASE = "[profile base]\naws_access_key_id = from-base\naws_secret_access_key = hush\n"
SIGN_ON = "sso_account_id = 111122223333\nsso_role_name = Writer\n"
PORTAL = "sso_start_url = https://portal.invalid/start\nsso_region = eu-west-1\n"
SESSION = f"sso_session = corp\n{SIGN_ON}[sso-session corp]\n{PORTAL}"


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def keys(name, expiry=FOREVER):
    """As a container, an instance and a process give them."""
    fields = {"Code": "Success", "Version": 1, "AccessKeyId": name, "SecretAccessKey": "hush"}
    return json.dumps(fields | {"Token": "hush", "SessionToken": "hush", "Expiration": expiry})


def assumed(action, name, expiry=FOREVER):
    fields = f"<AccessKeyId>{name}</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>"
    fields += f"<SessionToken>hush</SessionToken><Expiration>{expiry}</Expiration>"
    result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
    return 200, f"<{action}Response>{result}</{action}Response>"


def signer(headers):
    return re.search("Credential=([^/]*)/", headers["authorization"])[1]


class Cloud:
    """The instance always has a role, so a source that fails has something to fall through to."""

    def __init__(self, gate, home):
        self.gate, self.home = gate, home
        signed_on = {"accessKeyId": "from-sso", "secretAccessKey": "hush", "sessionToken": "hush"}
        signed_on = json.dumps({"roleCredentials": signed_on | {"expiration": 32 * 10**12}})
        gate.rules = {
            "GET /container": lambda: (200, keys("from-container")),
            "GET /latest/.*/name$": lambda: (200, keys("from-instance")),
            r"\w+ /latest/": lambda: (200, "name"),
            "GET /.Action=AssumeRole": lambda: assumed("AssumeRole", "FROMASSUMEDROLE01"),
            "POST /$": lambda: assumed("AssumeRoleWithWebIdentity", "from-web"),
            "GET /federation": lambda: (200, signed_on),
            "POST /token": lambda: (200, '{"accessToken": "hush-new", "expiresIn": 3600}'),
            "": lambda: refusal(403, "AccessDenied"),
        }
        services = ["ENDPOINT_URL_" + name for name in ("S3", "STS", "SSO", "SSO_OIDC")]
        self.env = {f"AWS_{name}": gate.endpoint for name in services} | {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": gate.endpoint,
            # A request that goes astray ends at the mock too.
            "ALL_PROXY": gate.endpoint,
            "NO_PROXY": "127.0.0.1",
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "LOGWEIR_LOG": "trace",
        }
        self.write("token", "hush-file")
        self.write("process keys", keys("from-process"))

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def log_in(self, name, **fields):
        token = {"accessToken": "hush-old", "expiresAt": FOREVER} | fields
        self.write(
            f".aws/sso/cache/{hashlib.sha1(name.encode()).hexdigest()}.json", json.dumps(token)
        )

    def run(self, config="", *flags, **env):
        """Returns the messages of a command that asks S3 something."""
        self.write(".aws/config", config)
        env = self.env | {
            name: value.format(gate=self.gate.endpoint) for name, value in env.items()
        }
        command = [BINARIES / "logweir", "cat", "s3://lake/folder", *flags]
        done = subprocess.run(
            command, cwd=self.home, env=env, capture_output=True, text=True, timeout=60, check=False
        )
        assert "hush" not in done.stdout + done.stderr
        return done.stderr

    def signers(self, pattern="GET /lake"):
        return [signer(headers) for headers in self.gate.headers_of(pattern)]


@pytest.fixture
def cloud(tmp_path):
    with Gate(free_port()) as gate:
        yield Cloud(gate, tmp_path)


CONTAINER = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{gate}/container"}
IN_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "from-environment", "AWS_SECRET_ACCESS_KEY": "hush"}
WEB_IDENTITY = {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
PROCESS = 'credential_process = cat "process keys"\n'


@pytest.mark.parametrize(
    ("config", "env", "expected"),
    [
        ("", {}, "from-instance"),
        ("[default]\nregion = eu-west-1", {"AWS_PROFILE": "default"}, "from-instance"),
        ("", CONTAINER, "from-container"),
        ("", CONTAINER | WEB_IDENTITY, "from-web"),
        (f"[default]\n{PROCESS}", CONTAINER, "from-process"),
        (f"[default]\n{PROCESS}", IN_ENVIRONMENT | WEB_IDENTITY, "from-environment"),
        (f"[default]\nrole_arn = {ROLE}\nweb_identity_token_file = token", {}, "from-web"),
        (BASE.replace("\naws", "\n  aws"), {"AWS_PROFILE": "base"}, "from-base"),
    ],
)
def test_the_first_source_that_is_present_signs(cloud, config, env, expected):
    cloud.run(config, **env)
    assert cloud.signers() == [expected]
    assert bool(cloud.gate.headers_of("GET /latest")) == (expected == "from-instance")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"AWS_CONTAINER_AUTHORIZATION_TOKEN": "hush-value"}, "hush-value"),
        ({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token"}, "hush-file"),
    ],
)
def test_a_container_is_given_its_token(cloud, env, expected):
    cloud.run(**CONTAINER | env)
    assert cloud.gate.headers_of("GET /container")[0]["authorization"] == expected
    assert cloud.signers() == ["from-container"]
    assert cloud.gate.headers_of("GET /lake")[0]["x-amz-security-token"] == "hush"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"source_profile = base\n{BASE}", ["from-base"]),
        (f"source_profile = tool\n[profile tool]\n{PROCESS}", ["from-process"]),
        (f"source_profile = me\n[profile me]\n{SESSION}", ["from-sso"]),
        ("credential_source = Environment", ["from-environment"]),
        ("credential_source = EcsContainer", ["from-container"]),
        ("credential_source = Ec2InstanceMetadata", ["from-instance"]),
        (
            f"source_profile = hop\n[profile hop]\nrole_arn = {ROLE}\nsource_profile = base\n{BASE}",
            ["from-base", "FROMASSUMEDROLE01"],
        ),
    ],
)
def test_a_role_is_assumed_with_its_own_source(cloud, source, expected):
    cloud.log_in("corp")
    config = f"[profile etl]\nrole_arn = {ROLE}\nexternal_id = ours\n{source}"
    flags = ["--store", "profile=etl", "--store", "region=eu-west-3"]
    cloud.run(config, *flags, **IN_ENVIRONMENT | CONTAINER | WEB_IDENTITY)

    assert cloud.signers("GET /.Action=AssumeRole") == expected
    [last] = cloud.gate.headers_of(".*ExternalId=ours")
    assert "/eu-west-3/sts/" in last["authorization"]
    assert cloud.signers() == ["FROMASSUMEDROLE01"]


@pytest.mark.parametrize("login", ["session", "expired session", "without a session"])
def test_single_sign_on_uses_the_login_of_the_command_line(cloud, login):
    renewal = {"refreshToken": "hush", "clientId": "id", "clientSecret": "hush"}
    expiry = soon(-60) if login == "expired session" else FOREVER
    cloud.log_in("corp", expiresAt=expiry, registrationExpiresAt=FOREVER, **renewal)
    cloud.log_in("https://portal.invalid/start")
    cloud.run("[default]\n" + (SIGN_ON + PORTAL if login == "without a session" else SESSION))

    [request] = cloud.gate.headers_of("GET /federation.*role_name=Writer")
    token = "hush-new" if login == "expired session" else "hush-old"
    assert request["x-amz-sso_bearer_token"] == token
    assert cloud.signers() == ["from-sso"]


@pytest.mark.parametrize(
    ("profile", "env", "expected"),
    [
        ("credential_process = false", {}, "status 1"),
        ("credential_process = missing-program", {}, "missing-program: No such file"),
        ("credential_process = echo hush", {}, "parse credential process output"),
        (SESSION, {}, "aws sso login"),
        (f"role_arn = {ROLE}", {}, "source_profile or credential_source"),
        (f"role_arn = {ROLE}\nsource_profile = gone", {}, "missing source profile 'gone'"),
        (f"role_arn = {ROLE}\nweb_identity_token_file = gone", {}, "gone: No such file"),
        (f"role_arn = {ROLE}\nsource_profile = base", {}, "AccessDenied: Not you"),
        ("source_profile = base", {}, "`role_arn`"),
        ("aws_access_key_id = half", {}, "half a key"),
        ("hush", {}, "line 2"),
        ("", {"AWS_PROFILE": "gone"}, "no profile `gone`"),
        ("", {"AWS_ACCESS_KEY_ID": "half"}, "set AWS_SECRET_ACCESS_KEY"),
        ("", WEB_IDENTITY | {"AWS_WEB_IDENTITY_TOKEN_FILE": "gone"}, "gone: No such file"),
        ("", {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{gate}/other"}, "the container's role"),
        ("", {"AWS_EC2_METADATA_DISABLED": "true"}, "`access_key_id`"),
    ],
)
def test_a_broken_source_is_named_and_no_other_identity_acts(cloud, profile, env, expected):
    denial = "<Error><Code>AccessDenied</Code><Message>Not you.\nhush</Message></Error>"
    cloud.gate.rules["GET /.Action=AssumeRole"] = lambda: (403, f"<Reply>{denial}</Reply>")
    assert expected in cloud.run(f"[default]\n{profile}\n{BASE}", **env)
    assert cloud.gate.headers_of(r"\w+ /(lake|latest)") == []


def test_credentials_are_renewed_though_their_source_fails_once(cloud):
    """They last under five minutes, so each fetch is due after half of the time that is left."""
    answers = iter([lambda: (200, keys("first", soon(4))), lambda: (500, "down")])
    cloud.gate.rules["GET /container"] = lambda: next(answers, lambda: (200, keys("second")))()
    env = cloud.env | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.gate.endpoint}/container"}
    agent = Agent(cloud.home, 'path = "s3://lake/folder"\nroll = { count = 1 }', env)
    agent.start()
    try:
        agent.send(1)
        wait_for("new credentials", lambda: "second" in cloud.signers(), 60)
    finally:
        agent.kill()
    assert cloud.signers()[0] == "first"
    assert len(cloud.gate.headers_of("GET /container")) == 3
    assert "hush" not in agent.messages()
