"""Spark reads the file sink's tables through real metastores, and never repairs them.

LOGWEIR_TEST_KILLS sets the number of kills, for a longer run. That run also has Hive 3 and 4, and
every level of protection.
"""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import ExitStack
from itertools import count

import pytest
from agent import Agent
from kdc import REALM, Kdc
from metastore import Metastore, Spark
from relay import Relay
from tools import BINARIES, free_port, wait_for

IS_LONG = "LOGWEIR_TEST_KILLS" in os.environ
KILLS = int(os.environ.get("LOGWEIR_TEST_KILLS", "6"))
PLAIN = [(2, None)] + [(3, None), (4, None)] * IS_LONG
MORE_SECURE = [(2, "authentication"), (2, "integrity"), (4, "privacy")]
SECURE = [(2, "privacy")] + MORE_SECURE * IS_LONG
NUMBERS = count()

plain = pytest.mark.parametrize("kind", PLAIN, ids=str)
secure = pytest.mark.parametrize("kind", SECURE, ids=str)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    home = tmp_path_factory.mktemp("metastore")
    with ExitStack() as stack:
        kdc = Kdc(home / "kdc")
        kdc.daemon.start()
        stack.callback(kdc.daemon.kill)
        kdc.daemon.wait_until_listening()
        servers = {}
        for number, kind in enumerate(PLAIN + SECURE):
            servers[kind] = Metastore(home / str(number), kdc, *kind)
            stack.callback(servers[kind].daemon.kill)
        # These start beside Spark, and the others when they are needed.
        servers[PLAIN[0]].daemon.start()
        servers[SECURE[0]].daemon.start()
        spark = Spark(home / "spark", kdc)
        stack.callback(spark.stop)
        yield kdc, servers, spark


class Site:
    """A table that no other test uses, in a database that does not exist."""

    def __init__(self, home, kdc, server, spark):
        self.home, self.kdc, self.server, self.spark = home, kdc, server, spark
        self.database = f"logs{next(NUMBERS)}"
        self.table, self.folder = f"{self.database}.web", home / "lake é/web"
        self.keys = {"uris": server.uri, "table": self.table}
        self.env = os.environ | {"KRB5_CONFIG": str(kdc.config)}
        self.agents = []
        if server.principal:
            self.keys["service_principal"] = server.principal
            self.keys["kerberos_principal"] = f"{self.database}@{REALM}"
            self.keys["kerberos_keytab"] = str(kdc.add(self.database))

    def agent(self, more="", partitions="/k=%{k}", **keys):
        keys = {key: value for key, value in (self.keys | keys).items() if value}
        lines = [f'path = "{self.folder}{partitions}"', 'roll.interval = "50ms"', more]
        lines += [f"metastore.{key} = {json.dumps(value)}" for key, value in keys.items()]
        self.agents.append(Agent(self.home / str(len(self.agents)), "\n".join(lines), self.env))
        return self.agents[-1]

    def logweir(self, *arguments, input=""):
        command = [BINARIES / "logweir", *arguments]
        return subprocess.run(
            command, input=input, env=self.env, capture_output=True, text=True, check=False
        )

    def load(self, events, *flags, partitions="/k=%{k}", metastore=True):
        flags += tuple(f"--metastore={k}={v}" for k, v in self.keys.items() if metastore)
        lines = "".join(json.dumps(event) + "\n" for event in events)
        done = self.logweir("load", "-", "--to", f"{self.folder}{partitions}", *flags, input=lines)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def refusal(self, **settings):
        done = self.logweir("check", "--connect", self.agent(**settings).config)
        assert done.returncode == 1, done.stdout
        return done.stderr

    def sql(self, *statements):
        return self.spark.run(self.server, *statements)

    def rows(self):
        if not self.sql(f"SHOW DATABASES LIKE '{self.database}'"):
            return []
        if not self.sql(f"SHOW TABLES IN {self.database}"):
            return []
        rows = self.sql(f"REFRESH TABLE {self.table}", f"SELECT * FROM {self.table}")
        return sorted(rows, key=lambda row: row["id"])

    def wait_for_rows(self, expected):
        wait_for(f"Spark to see {expected}", lambda: self.rows() == expected)


@pytest.fixture
def site(services, kind, tmp_path):
    kdc, servers, spark = services
    servers[kind].daemon.start()
    servers[kind].daemon.wait_until_listening()
    site = Site(tmp_path, kdc, servers[kind], spark)
    yield site
    for agent in site.agents:
        agent.kill()
        print(agent.messages()[-3000:])


@pytest.mark.parametrize("kind", PLAIN + SECURE, ids=str)
def test_spark_sees_each_new_partition_and_column(site):
    agent, expected = site.agent(), []
    assert site.logweir("check", "--connect", agent.config).returncode == 0
    assert site.sql(f"SHOW DATABASES LIKE '{site.database}'") == []
    agent.start()
    for fields in [{"k": "a"}, {"k": "b", "status": 200}, {"k": "a", "tags": ["x"]}]:
        expected.append({"id": agent.sent} | fields)
        agent.send(1, **fields)
        site.wait_for_rows(expected)
    agent.stop()
    assert "WARN" not in agent.messages() and "ERROR" not in agent.messages()


@plain
@pytest.mark.parametrize("format", ["orc", "parquet"])
def test_a_load_ends_with_every_value_and_earlier_folder_in_the_table(site, format):
    values = ["a/b", "100% é=?", "10:30", "_x", "UP", "up", None]
    nested = {"User-Agent": "curl", "geo": {"city": "Oslo", "at": [1.5]}, "labels": {"a-b": "c"}}
    events = [{"id": id} | nested | ({"k": k} if k else {}) for id, k in enumerate(values)]
    site.load(events[:2], f"--format={format}", metastore=False)
    site.load(events[2:], f"--format={format}")
    expected = [{key.lower(): value for key, value in event.items()} for event in events]
    assert site.rows() == expected
    assert site.sql(f"SELECT id FROM {site.table} WHERE k = 'a/b'") == [{"id": 0}]
    facts = {it["col_name"]: it["data_type"] for it in site.sql(f"DESC EXTENDED {site.table}")}
    assert facts["Type"] == "EXTERNAL" and "logweir" not in facts["Table Properties"]


@plain
@pytest.mark.parametrize("format", ["orc", "parquet"])
def test_a_table_without_partitions_has_every_type(site, format):
    typed = {
        "tinyint": 1,
        "float": 0.5,
        "decimal(9,2)": 1.25,
        "varchar(3)": "abc",
        "date": "2024-03-05",
        "timestamp": "2024-03-05T07:08:09.123Z",
        "timestamp with local time zone": "2024-03-05T07:08:09.123Z",
        "map<string,array<struct<`a b`:boolean>>>": {"k": [{"a b": True}]},
    }
    schema = ",".join(f"c{number}:{name}" for number, name in enumerate(typed))
    event = {"id": 0} | {f"c{number}": value for number, value in enumerate(typed.values())}
    flags = [f"--format={format}", f"--schema=struct<id:int,`a,b`:int,{schema}>"]
    assert 'cannot spell the name "a,b"' in site.load([event | {"a,b": 1}], *flags, partitions="")
    assert site.rows() == [event]
    assert "Statistics" not in [it["col_name"] for it in site.sql(f"DESC EXTENDED {site.table}")]


@plain
def test_what_spark_has_added_stays_and_old_partitions_get_new_columns(site):
    site.load([{"id": 0, "k": "a", "geo": {"x": 1}}, {"id": 1, "k": "b"}])

    def alter():
        site.sql(
            f"ALTER TABLE {site.table} ADD COLUMNS (note string COMMENT 'mine')",
            f"ALTER TABLE {site.table} SET TBLPROPERTIES ('team' = 'web')",
        )

    with Relay(site.server.port) as relay:
        site.keys["uris"] = f"thrift://127.0.0.1:{relay.port}"
        # Spark comes between our read and our write, except in Hive 3, which takes no condition.
        if site.server.version == 3:
            alter()
        else:
            relay.before = (b"alter_table", alter)
        warnings = site.load([{"id": 2, "k": "a", "geo": {"y": 2}, "size": 3}])
    assert "hive.orc.use-column-names" in warnings
    # Hive 2 lets no struct grow by default.
    is_old = site.server.version == 2
    assert ("disallow.incompatible.col.type.changes" in warnings) == is_old
    assert site.rows()[2] == {"id": 2, "k": "a", "geo": {} if is_old else {"y": 2}, "size": 3}
    note = {"col_name": "note", "data_type": "string", "comment": "mine"}
    assert note in site.sql(f"DESC {site.table}")
    assert site.sql(f"SHOW TBLPROPERTIES {site.table} ('team')")[0]["value"] == "web"
    # Spark never looks at a partition's own columns, which Hive and Trino go by.
    assert b"size" in site.server.partition(site.database, "web", "k=b")


@pytest.mark.skipif(not IS_LONG, reason="it also needs HDFS")
@pytest.mark.parametrize("kind", PLAIN[:1], ids=str)
def test_a_partition_on_hdfs_shows_while_its_file_settles(site, hdfs):
    site.folder = f"{hdfs.url}/{site.database}/web"
    agent = site.agent('hdfs.settle = "1h"')
    agent.start()
    agent.send(1, k="a:b")
    site.wait_for_rows([{"id": 0, "k": "a:b"}])


@plain
def test_another_table_of_that_name_is_refused(site):
    place, keys = f"LOCATION '{site.folder}'", "PARTITIONED BY (k string)"
    acid = "TBLPROPERTIES ('transactional' = 'true')"
    buckets = "CLUSTERED BY (id) INTO 2 BUCKETS"
    site.sql(f"CREATE DATABASE {site.database}")
    for number, (clauses, problem) in enumerate(
        [
            (f"{keys} STORED AS ORC LOCATION '{site.folder}2'", "web2, and the path gives file:"),
            (f"{keys} STORED AS PARQUET {place}", "and the sink writes orc"),
            (f"PARTITIONED BY (dt string) STORED AS ORC {place}", "are (dt), and the path"),
            (f"{keys} {buckets} STORED AS ORC {place}", "it has buckets"),
            (f"USING ORC {keys} {place}", "Spark made it with `USING`"),
            (f"{keys} {buckets} STORED AS ORC {acid}", "it is transactional"),
        ]
    ):
        # Spark may not make a transactional table in a later version.
        if acid in clauses and site.server.version > 2:
            continue
        site.sql(f"CREATE TABLE {site.table}{number} (id bigint) {clauses}")
        assert problem in site.refusal(table=f"{site.table}{number}")


@plain
def test_files_are_published_through_an_outage_and_registered_by_the_next_run(site):
    nobody = f"thrift://127.0.0.1:{free_port()}"
    agent = site.agent(uris=[nobody, site.server.uri], connect_timeout="500ms")
    # In a table that is new, every folder would be found even without the log.
    site.sql(
        f"CREATE DATABASE {site.database}",
        f"CREATE TABLE {site.table} (id bigint) PARTITIONED BY (k string) STORED AS ORC "
        f"LOCATION '{site.folder}'",
    )
    site.server.daemon.freeze()
    agent.start()
    agent.send(1, k="a")
    wait_for("the file", lambda: list(site.folder.glob("k=a/*.orc")))
    wait_for("the trouble", lambda: "no answer within 500ms" in agent.messages())
    agent.stop()
    site.server.daemon.start()
    agent.start()
    site.wait_for_rows([{"id": 0, "k": "a"}])


@plain
def test_lost_replies_and_a_refused_value_hold_up_nothing(site):
    with Relay(site.server.port) as relay:
        agent, expected = site.agent(uris=f"thrift://127.0.0.1:{relay.port}"), []
        agent.start()
        agent.send(1, k="refused")
        wait_for("the refusal", lambda: "k=refused out of the table" in agent.messages())
        for call in ["alter_table", "add_partitions_req"]:
            relay.doomed = call.encode()
            expected.append({"id": agent.sent, "k": call, call: 1})
            agent.send(1, **expected[-1])
            site.wait_for_rows(expected)
            assert relay.doomed is None
        recoveries = agent.messages().count("delivers again")
        shutil.rmtree(site.folder / "k=refused")
        wait_for("the trouble's end", lambda: agent.messages().count("delivers again") > recoveries)


@pytest.mark.parametrize("kind", PLAIN + SECURE[:1], ids=str)
def test_two_agents_that_are_killed_leave_no_partition_or_column_out(site):
    agents, expected, chance = [site.agent(), site.agent()], [], random.Random(17)
    for agent in agents:
        agent.start()
    for kill in range(KILLS):
        # No later event touches the partition, so only the log can say that it is still to do.
        for agent in agents:
            id = len(expected)
            expected.append({"id": id, "k": f"p{id}", f"c{id // 3}": id})
            assert agent.post(json.dumps(expected[-1]).encode()) == 1
        time.sleep(chance.uniform(0, 1.2) ** 3)
        agents[kill % 2].kill()
        agents[kill % 2].start()
    site.wait_for_rows(expected)


@secure
def test_a_wrong_login_is_explained(site):
    no_login = {"kerberos_principal": None, "kerberos_keytab": None}
    assert "set `service_principal`" in site.refusal(service_principal=None, **no_login)
    assert "login from the ticket cache failed" in site.refusal(**no_login)
    assert f"nobody/localhost@{REALM}" in site.refusal(service_principal=f"nobody/_HOST@{REALM}")
    assert "No such file" in site.refusal(kerberos_keytab="missing.keytab")
    site.kdc.rekey(site.database, site.home / "new.keytab")
    assert site.keys["kerberos_keytab"] in site.refusal()


@secure
def test_the_login_for_hdfs_serves_and_a_replaced_keytab_is_taken_up(site):
    login = {key: site.keys.pop(key) for key in ["kerberos_principal", "kerberos_keytab"]}
    agent = site.agent("\n".join(f'hdfs.{key} = "{value}"' for key, value in login.items()))
    replacement = site.kdc.rekey(site.database, site.home / "new.keytab")
    agent.start()
    agent.send(1, k="a")
    wait_for("the failed login", lambda: login["kerberos_keytab"] in agent.messages())
    shutil.move(replacement, login["kerberos_keytab"])
    site.wait_for_rows([{"id": 0, "k": "a"}])
    facts = {it["col_name"]: it["data_type"] for it in site.sql(f"DESC EXTENDED {site.table}")}
    assert facts["Owner"] == site.database
