"""Runs many streaming queries in one session, and checks that no backend grows."""

import argparse
import re
import sys
from contextlib import suppress
from pathlib import Path

import psycopg2.errors
from cluster import Cluster, Session, run, start_cluster

# The allocator may keep a block or two more at one moment than at another.
TOLERANCE_KB = 512

SETUP = """
    CREATE TABLE a AS SELECT i AS id, i * 7 % 200 AS ref, md5(i::text) AS pad
        FROM generate_series(0, 199) i;
    CREATE TABLE b AS TABLE a;
    CREATE TABLE here AS TABLE a;
    SELECT dist_join.distribute('a', 'id'), dist_join.distribute('b', 'id');
    ANALYZE;
    SET dist_join.force = on"""

QUERIES = [
    "SELECT count(*) FROM a JOIN b ON a.id = b.ref",
    "SELECT a.pad, b.pad FROM a FULL JOIN b ON a.ref = b.ref ORDER BY 1",
    "SELECT count(*) FROM a JOIN b ON a.ref < b.ref WHERE b.pad < '1'",
    "SELECT count(*) FROM a JOIN here ON a.id = here.ref JOIN b ON b.ref = a.id",
    "SELECT a.id FROM a JOIN b ON a.id = b.ref LIMIT 1",
    "EXPLAIN ANALYZE SELECT count(*) FROM a JOIN b ON a.id = b.ref",
]
FAILING = "SELECT sum(1 / (a.id - b.ref)) FROM a JOIN b ON a.id = b.ref"
FAIL_EVERY = 100


def work(session: Session, count: int) -> None:
    for i in range(count):
        if i % FAIL_EVERY == 0:
            with suppress(psycopg2.errors.DivisionByZero):
                run(session, FAILING)
        else:
            run(session, QUERIES[i % len(QUERIES)])


def measure(cluster: Cluster) -> dict[str, tuple[int, int, int]]:
    """For each node its backends, their private memory in kB, and their open files."""
    figures = {}
    for node in cluster.nodes:
        processes = [
            Path(f"/proc/{pid}")
            for (pid,) in node.sql(
                """SELECT pid FROM pg_stat_activity
                   WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
            )
        ]
        status = "".join((process / "status").read_text() for process in processes)
        figures[node.name] = (
            len(processes),
            sum(map(int, re.findall(r"RssAnon:\s*(\d+)", status))),
            sum(len(list((process / "fd").iterdir())) for process in processes),
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    count = parser.parse_args().queries

    with start_cluster(datanodes=3) as cluster:
        session = cluster.coordinator.connect()
        run(session, SETUP)
        for query in QUERIES[:-1]:
            if "Streaming(type" not in str(run(session, f"EXPLAIN {query}")):
                sys.exit(f"this does not stream: {query}")

        work(session, 5 * FAIL_EVERY)
        before = measure(cluster)
        work(session, count)
        after = measure(cluster)

    print(f"Before and after {count:,} queries:")
    print(f"{'':6}{'backends':>16}{'private kB':>16}{'open files':>16}")
    for name in before:
        print(f"{name:6}" + "".join(f"{a:8}{b:8}" for a, b in zip(before[name], after[name])))
    for name, (_, kb, files) in after.items():
        if kb > before[name][1] + TOLERANCE_KB or files > before[name][2]:
            sys.exit(f"{name} has grown")


if __name__ == "__main__":
    main()
