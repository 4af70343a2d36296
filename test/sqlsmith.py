"""Runs sqlsmith's random statements against distributed tables.

Most of them fail, harmlessly. This reports the crashes and the internal errors (XX000).
"""

from __future__ import annotations

import argparse
import csv
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from random import randrange

import psycopg2

from cluster import Cluster, run, start_cluster

# sqlsmith also picks functions at random: an ordinary role keeps it to the harmless ones.
SETUP = """
    CREATE TABLE a (id int4, ref int8, amount numeric, label text, day date);
    CREATE TABLE b (LIKE a);
    CREATE TABLE c (LIKE a);
    CREATE TABLE copied (LIKE a);
    CREATE TABLE here (LIKE a);
    INSERT INTO a SELECT i, nullif(i % 9, 0), i / 4.0, 'k' || i % 7, date '2024-01-01' + i % 5
        FROM generate_series(1, 40) i;
    INSERT INTO b SELECT * FROM a WHERE id % 2 = 0;
    INSERT INTO c SELECT * FROM a WHERE id % 3 = 0;
    INSERT INTO copied SELECT * FROM a WHERE id < 8;
    INSERT INTO here SELECT * FROM a WHERE id > 32;
    SELECT dist_join.distribute('a', 'id');
    SELECT dist_join.distribute('b', 'ref');
    SELECT dist_join.distribute('c', 'label');
    SELECT dist_join.replicate('copied');
    CREATE VIEW joined AS SELECT a.id, a.label, b.amount FROM a LEFT JOIN b ON b.id = a.ref;
    ANALYZE;
    ALTER ROLE smith SET dist_join.force = on;
"""
SETTINGS = {"logging_collector": "on", "log_destination": "stderr,csvlog"}

# Columns of the CSV log.
STATE, MESSAGE, DETAIL, STATEMENT = 12, 13, 14, 19


def prepare(cluster: Cluster) -> None:
    for node in cluster.nodes:
        node.sql("CREATE ROLE smith LOGIN")
    cluster.coordinator.sql(SETUP)
    for node in cluster.nodes:
        node.sql("GRANT ALL ON ALL TABLES IN SCHEMA public TO smith")
    for node in cluster.datanodes:
        cluster.coordinator.sql(
            f"""CREATE USER MAPPING FOR smith SERVER {node.name}
                OPTIONS (user 'smith', password_required 'false')"""
        )


def log_entries(cluster: Cluster) -> Iterator[list[str]]:
    csv.field_size_limit(sys.maxsize)
    for path in cluster.directory.glob("nodes/*/log/*.csv"):
        with path.open(newline="", errors="replace") as log:
            yield from csv.reader(log)


def fails_without_us(cluster: Cluster, statement: str) -> bool:
    """PostgreSQL has a few internal errors that SQL can reach, mostly with pseudo-types."""
    with closing(cluster.coordinator.connect()) as session:
        run(session, "SET ROLE smith; SET dist_join.enabled = off; SET statement_timeout = '5s'")
        try:
            run(session, f"BEGIN; {statement}")
        except psycopg2.Error as error:
            return error.pgcode == "XX000"
    return False


def report(cluster: Cluster) -> int:
    """Prints the shortest statement for each kind of fault; returns the number of faults."""
    faults: Counter[str] = Counter()
    shortest: dict[str, str] = {}
    cluster.await_recovery()
    for entry in list(log_entries(cluster)):
        if "terminated by signal" in entry[MESSAGE] or (
            entry[STATE] == "XX000" and not fails_without_us(cluster, entry[STATEMENT])
        ):
            symptom = re.sub(r"\d+", "N", entry[MESSAGE])
            statement = entry[STATEMENT] or entry[DETAIL]
            faults[symptom] += 1
            shortest[symptom] = min(shortest.get(symptom, statement), statement, key=len)
    for symptom, times in faults.most_common():
        print(f"\n{times} times: {symptom}\n{shortest[symptom]}")
    return faults.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=randrange(10**6), help="default: random")
    parser.add_argument("--queries", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=60, help="at most; default: %(default)s")
    args = parser.parse_args()

    with start_cluster(3, settings=SETTINGS) as cluster:
        prepare(cluster)
        command = [
            "sqlsmith",
            f"--target={cluster.coordinator.conninfo} user=smith",
            f"--seed={args.seed}",
            f"--max-queries={args.queries}",
            "--exclude-catalog",
        ]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, check=True, timeout=60 * args.minutes)
        faults = report(cluster)
        # sqlsmith rolls each statement back.
        ((statements,),) = cluster.coordinator.sql(
            "SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()"
        )
    print(f"\nAbout {statements} statements, seed {args.seed}: {faults} crashes or internal errors")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
