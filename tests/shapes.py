"""Makes up events that are shaped like those of well-known logs, with the same bad habits.

Each generator takes a source of randomness and a count. No value is taken from a real log.
"""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

Event = dict[str, Any]
START = 1_709_622_489
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "islet", "jade"]


def _address(dice: random.Random) -> str:
    return f"10.{dice.randrange(4)}.{dice.randrange(256)}.{dice.randrange(1, 255)}"


def _id(dice: random.Random) -> str:
    return str(uuid.UUID(int=dice.getrandbits(128)))


def _hex(dice: random.Random, digits: int) -> str:
    return f"{dice.getrandbits(4 * digits):0{digits}x}"


def _name(dice: random.Random) -> str:
    return f"{dice.choice(WORDS)}-{dice.randrange(100)}"


def _time(seconds: float, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def _some(dice: random.Random, chance: float, fields: Event) -> Event:
    return {key: value for key, value in fields.items() if dice.random() < chance}


SERVICES = ["iam", "s3", "ec2", "sts", "kms", "lambda", "rds", "ecs", "logs", "glue", "sns", "eks"]
VERBS = ["Create", "Describe", "List", "Update", "Delete"]
THINGS = ["User", "Role", "Bucket", "Instance", "Key", "Function", "Cluster", "Table", "Topic"]
PARTS = ["Name", "Id", "Arn", "Set", "Config", "Count", "State", "Tags", "Filter", "Version"]


def _parameter(api: random.Random, dice: random.Random, depth: int = 0) -> Any:
    """`api` decides the type, which is the same for every call of one API, and `dice` the value."""
    kind = api.randrange(9 if depth < 3 else 5)
    if kind < 5:
        number, now = dice.randrange(1000), START + dice.randrange(9999)
        times = [_time(now), _time(now, "%b %d, %Y %I:%M:%S %p")]
        return [_name(dice), number, str(number), number < 500, api.choice(times)][kind]
    if kind == 5:
        return api.choice([{}, []])
    inner = _parameters(api, dice, depth + 1)
    return [inner, [inner], {"items": [inner]}][kind - 6]


def _parameters(api: random.Random, dice: random.Random, depth: int = 0) -> Event:
    keys = [api.choice(THINGS).lower() + api.choice(PARTS) for _ in range(api.randint(1, 4))]
    if api.random() < 0.3:
        keys.append(api.choice(["maxResults", "MaxResults", "nextToken", "filter", "policy"]))
    return {key: _parameter(api, dice, depth) for key in keys}


def _identity(dice: random.Random, now: int) -> Event:
    account = f"{dice.randrange(3):012}"
    if dice.random() < 0.2:
        return {"type": "AWSService", "invokedBy": f"{dice.choice(SERVICES)}.amazonaws.com"}
    user = {"principalId": _hex(dice, 20), "arn": f"arn:aws:iam::{account}:user/{_name(dice)}"}
    if dice.random() < 0.4:
        return {"type": "IAMUser", **user, "accountId": account, "userName": _name(dice)}
    federation = {"federatedProvider": "oidc", "attributes": {f"{_name(dice)}.example:aud": "sts"}}
    context = {
        "sessionIssuer": {"type": "Role", **user, "userName": _name(dice)},
        "webIdFederationData": federation if dice.random() < 0.05 else {},
        "attributes": {"creationDate": _time(now - 600), "mfaAuthenticated": "false"},
    }
    return {"type": "AssumedRole", **user, "accountId": account, "sessionContext": context}


def cloudtrail(dice: random.Random, count: int) -> Iterator[Event]:
    """A few common calls and a long tail of rare ones, whose keys clash in type and in case."""
    calls = [(s, verb + thing) for thing in THINGS for verb in VERBS for s in SERVICES]
    weights = [1 / rank for rank in range(1, len(calls) + 1)]
    for number, (service, call) in enumerate(dice.choices(calls, weights, k=count)):
        api, now = random.Random(service + call), START + number
        request = _parameters(api, dice)
        response = _parameters(api, dice) if call.startswith(("Create", "Update")) else None
        event: Event = {
            "eventVersion": dice.choice(["1.08", "1.09", "1.10"]),
            "userIdentity": _identity(dice, now),
            "eventTime": _time(now),
            "eventSource": f"{service}.amazonaws.com",
            "eventName": call,
            "awsRegion": dice.choice(["eu-west-1", "us-east-2"]),
            "sourceIPAddress": dice.choice([_address(dice), "AWS Internal"]),
            "requestParameters": request if dice.random() < 0.9 else None,
            "responseElements": response,
            "requestID": _id(dice),
            "eventID": _id(dice),
            "readOnly": response is None,
            "resources": [{"type": f"AWS::{service}::Thing", "ARN": _name(dice)}][: number % 2],
        }
        if service == "iam":
            request["userName"] = _name(dice)
        if service == "s3":
            request |= {"Host": "s3.amazonaws.com", "x-amz-acl": ["private"], "acl": ""}
            event["additionalEventData"] = {
                "SignatureVersion": "SigV4",
                "bytesTransferredIn": dice.choice([0, 0.0, 1024]),
                "x-amz-id-2": _hex(dice, 30),
            }
        if dice.random() < 0.05:
            event |= {"errorCode": "AccessDenied", "errorMessage": "No.", "responseElements": None}
        if dice.random() < 0.5:
            event["tlsDetails"] = {"tlsVersion": "TLSv1.3", "cipherSuite": "TLS_AES_128_GCM_SHA256"}
        yield event


def _eve_details(dice: random.Random, kind: str, stamp: str) -> Event:
    host, size = f"{_name(dice)}.example", dice.randrange(1 << 20)
    counters = {"pkts_toserver": size % 90, "bytes_toserver": size, "start": stamp}
    http = {"hostname": host, "url": "/", "http_method": "GET", "status": 200, "length": size}
    headers = [{"name": "User-Agent", "value": "curl"}, {"name": "Accept", "value": "*/*"}]
    answers = [{"rrname": host, "rrtype": "A", "ttl": 60, "rdata": _address(dice)}]
    rule = {"created_at": ["2020_01_02"], "signature_severity": ["Major"], "cve": ["CVE_2020_1"]}
    protocols = ["http", "ftp", "ftp-data", "tls", "ssh", "smb", "dns_udp", "bittorrent-dht"]
    errors = {"gap": 0, "alloc": 0, "parser": size % 3, "internal": 0}
    details: dict[str, Event] = {
        "flow": {
            "flow": {**counters, "end": stamp, "age": 1, "state": "closed", "alerted": False},
            **_some(dice, 0.6, {"tcp": {"tcp_flags": dice.choice(["1b", "02"]), "syn": True}}),
        },
        "dns": {
            "dns": {"type": "answer", "id": size % 65536, "rrname": host, "flags": "8180"}
            | _some(dice, 0.5, {"answers": answers, "grouped": {"A": [_address(dice)]}, "qr": True})
        },
        "http": {"http": http | _some(dice, 0.3, {"request_headers": headers, "xff": host})},
        "tls": {
            "tls": {"sni": host, "version": "TLS 1.3", "notbefore": stamp[:19]}
            | {"ja3": dice.choice([{}, {"hash": _hex(dice, 32)}]), "ja3s": {}}
        },
        "fileinfo": {"http": http, "fileinfo": {"filename": "/", "sid": [], "size": size}},
        "alert": {
            "alert": {"signature_id": size, "severity": 2, "metadata": _some(dice, 0.5, rule)},
            "flow": counters,
            "metadata": {"flowints": {f"{dice.choice(WORDS)}.anomaly.count": 1}},
        },
        "stats": {
            "stats": {
                "uptime": size,
                "decoder": {"event": {p: {f"{w}_len": 0 for w in WORDS} for p in WORDS}},
                "app_layer": {
                    "flow": {protocol: size % 50 for protocol in protocols},
                    "error": dict.fromkeys(protocols, errors),
                },
                "detect": {"engines": [{"id": 0, "last_reload": stamp}]},
            }
        },
    }
    return details[kind]


def suricata(dice: random.Random, count: int) -> Iterator[Event]:
    """EVE records of many kinds in one stream, with empty containers and a very wide `stats`."""
    kinds = {"flow": 40, "dns": 25, "http": 12, "tls": 12, "fileinfo": 5, "alert": 5, "stats": 1}
    for number, kind in enumerate(dice.choices(list(kinds), list(kinds.values()), k=count)):
        stamp = _time(START + number + dice.random(), "%Y-%m-%dT%H:%M:%S.%f+0000")
        connection = {
            "flow_id": dice.getrandbits(51),
            "src_ip": _address(dice),
            "src_port": dice.randrange(65536),
            "dest_ip": _address(dice),
            "dest_port": dice.choice([53, 80, 443]),
            "proto": dice.choice(["TCP", "UDP"]),
            **_some(dice, 0.2, {"vlan": [dice.randrange(9)], "tx_id": 0}),
        }
        head = {"timestamp": stamp, "event_type": kind}
        yield head | ({} if kind == "stats" else connection) | _eve_details(dice, kind, stamp)


def _manifest(dice: random.Random, kind: str, now: float) -> Event:
    labels = {"app": _name(dice)} | _some(
        dice, 0.4, {"app.kubernetes.io/name": _name(dice), f"job-{dice.randrange(9999)}": "1"}
    )
    port = dice.choice([8080, "http"])
    container = {
        "name": _name(dice),
        "args": [],
        "resources": dice.choice([{}, {"limits": {"cpu": "1", "ephemeral-storage": "1Gi"}}]),
        "readinessProbe": {"httpGet": {"port": port}},
    }
    pod = {"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]}
    bodies: dict[str, Event] = {
        "Pod": {"spec": pod, "status": {"phase": "Running"}},
        "Deployment": {
            "spec": {
                "replicas": dice.randrange(9),
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"creationTimestamp": None}, "spec": pod},
                "strategy": {"rollingUpdate": {"maxSurge": dice.choice([1, "25%"])}},
            }
        },
        "Service": {"spec": {"selector": labels, "ports": [{"port": 80, "targetPort": port}]}},
        "ConfigMap": {"data": {f"{_name(dice)}.yaml": "a: 1\n", "mode": "on"}},
        "Lease": {"spec": {"renewTime": _time(now, "%Y-%m-%dT%H:%M:%S.%fZ")}},
        "Status": {"status": "Failure", "code": 404},
    }
    fields: Event = {"f:metadata": {"f:labels": {".": {}}}, "f:spec": {}}
    metadata = {
        "name": _name(dice),
        "creationTimestamp": dice.choice([None, _time(now)]),
        "labels": labels,
        "annotations": {"kubectl.kubernetes.io/restartedAt": _time(now)},
        "managedFields": [{"manager": "kubectl", "time": _time(now), "fieldsV1": fields}],
    }
    return {"kind": kind, "apiVersion": "v1", "metadata": metadata, **bodies[kind]}


def kubernetes_audit(dice: random.Random, count: int) -> Iterator[Event]:
    """Objects of any kind under one key, with labels, numbers that may be strings, and patches."""
    for number in range(count):
        now = START + number + dice.random()
        verb = dice.choice(["get", "get", "list", "watch", "create", "update", "patch"])
        kind = dice.choice(["Pod", "Deployment", "Service", "ConfigMap", "Lease"])
        extra = {"extra": {"authentication.kubernetes.io/pod-name": [_name(dice)]}}
        event: Event = {
            "kind": "Event",
            "auditID": _id(dice),
            "stage": "ResponseComplete",
            "verb": verb,
            "user": {"username": _name(dice), "groups": ["system:authenticated"]}
            | _some(dice, 0.3, extra),
            "sourceIPs": [_address(dice)],
            "objectRef": {"resource": kind.lower() + "s", "namespace": dice.choice(WORDS)},
            "responseStatus": {"metadata": {}, "code": 200},
            "requestReceivedTimestamp": _time(now, "%Y-%m-%dT%H:%M:%S.%fZ"),
            "annotations": {"authorization.k8s.io/decision": "allow"},
        }
        if verb == "patch":
            event["requestObject"] = dice.choice(
                [[{"op": "replace", "path": "/spec/replicas", "value": 2}], {"$patch": "delete"}]
            )
        elif verb in ("create", "update"):
            event["requestObject"] = _manifest(dice, kind, now)
        if "requestObject" in event:
            event["responseObject"] = _manifest(dice, dice.choice([kind] * 9 + ["Status"]), now)
        yield event


def journald(dice: random.Random, count: int) -> Iterator[Event]:
    """Flat and all strings, except that unprintable text is bytes and a repeated field a list."""
    for number in range(count):
        message = f"{dice.choice(WORDS)} took {dice.randrange(999)} ms"
        is_coloured = number == 0 or dice.random() < 0.02
        unit = dice.choice(WORDS)
        yield {
            "__CURSOR": f"s={_hex(dice, 32)};i={number:x}",
            "__REALTIME_TIMESTAMP": str((START + number) * 10**6 + dice.randrange(10**6)),
            "_BOOT_ID": _hex(dice, 32),
            "PRIORITY": str(dice.randrange(8)),
            "_PID": str(dice.randrange(1, 99999)),
            "_SYSTEMD_UNIT": f"{unit}.service",
            "MESSAGE": list(f"\x1b[1m{message}".encode()) if is_coloured else message,
            **_some(dice, 0.3, {f"{unit.upper()}_{part.upper()}": _name(dice) for part in PARTS}),
            **_some(dice, 0.05, {"_UDEV_DEVLINK": dice.choice(["/dev/a", ["/dev/a", "/dev/b"]])}),
            **_some(dice, 0.01, {"COREDUMP_ENVIRON": None}),
        }


SHAPES: dict[str, Callable[[random.Random, int], Iterator[dict[str, Any]]]] = {
    "cloudtrail": cloudtrail,
    "suricata": suricata,
    "kubernetes_audit": kubernetes_audit,
    "journald": journald,
}


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict):
        return all(key.isidentifier() and _is_blank(inner) for key, inner in value.items())
    return value is None or (isinstance(value, list) and all(map(_is_blank, value)))


def _member(cell: Event, key: str) -> Any:
    """A key that differs from another only in case has a numbered column."""
    if key in cell:
        return cell[key]
    return cell.get(f"{key}_2", (cell.get("_other") or {}).get(key))


def holds(cell: Any, sent: Any, rescued: Any) -> bool:
    """Whether a value is in its cell, or else in its place in `_rescued`."""
    if _is_blank(sent) or rescued == sent:
        return True
    if isinstance(cell, str):
        return bool(sent == (cell if isinstance(sent, str) else json.loads(cell)))
    if isinstance(cell, datetime):
        return cell.replace(tzinfo=UTC) == datetime.fromisoformat(sent)
    if isinstance(sent, dict) and isinstance(cell, dict):
        return all(holds(_member(cell, key), sent[key], (rescued or {}).get(key)) for key in sent)
    if isinstance(sent, list) and isinstance(cell, list):
        return all(holds(*pair, None) for pair in zip(cell, sent, strict=True))
    return bool(cell == sent)
