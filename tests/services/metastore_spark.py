"""Runs statements in Spark. The arguments are a `krb5.conf`, a principal and its keytab.

Each line of the input has the settings of a catalog and some statements, and each line of the output
has the last statement's rows, or an error.
"""

import json
import os
import sys
from typing import Any

from pyspark.sql import SparkSession


def main(kerberos_config: str, principal: str, keytab: str) -> None:
    # The JVM inherits the output, and prints to it.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-Duser.timezone=UTC -XX:TieredStopAtLevel=1 "
        f"-XX:+UseSerialGC -Djava.security.krb5.conf={kerberos_config}",
        "spark.hadoop.hadoop.security.authentication": "kerberos",
        "spark.hadoop.ipc.client.fallback-to-simple-auth-allowed": "true",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
    }
    context: Any = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()._sc
    users = context._jvm.org.apache.hadoop.security.UserGroupInformation
    users.setConfiguration(context._jsc.hadoopConfiguration())
    users.loginUserFromKeytab(principal, keytab)
    # A session ignores the settings of Hive's client until this class has declared them.
    context._jvm.org.apache.spark.sql.hive.HiveUtils.builtinHiveVersion()
    sessions = {}
    for line in sys.stdin:
        catalog, statements = json.loads(line)
        key = json.dumps(catalog)
        try:
            if key not in sessions:
                # Only a session that is made like this has a catalog of its own.
                classic = context._jvm.org.apache.spark.sql.classic
                sessions[key] = classic.SparkSession(context._jsc.sc(), catalog)
            # A new session has not cached any table's columns.
            session = sessions[key].newSession()
            frames = [session.sql(statement) for statement in statements]
            answer: Any = [json.loads(row) for row in frames[-1].toJSON().collectAsList()]
        except Exception as error:  # noqa: BLE001
            answer = str(error)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
