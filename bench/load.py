"""COPY into a distributed table, and distribute(), against COPY into a plain table."""

import statistics
import sys
import time

from cluster import run
from engines import DistJoin
from options import DATANODES, ROUNDS, scaled

ROWS = scaled(5_000_000)
COLUMNS = "id bigint, account int, amount numeric(10,2), day date, note text"
CONTENT = f"""SELECT i, i % 100003, i % 99991 / 100.0, date '2024-01-01' + i % 365, 'note ' || i
              FROM generate_series(1, {ROWS}) i"""
CHECKSUM = "SELECT count(*), sum(id), sum(amount), max(note) FROM t"


def main() -> None:
    print(f"Loading {ROWS:,} rows of CSV, on {DATANODES} datanodes")
    times: dict[str, list[float]] = {}
    answers = set()

    with DistJoin.start() as engine:
        session = engine.connect()
        file = engine.cluster.directory / "nodes" / "load.csv"
        copy = f"COPY t FROM '{file}' (FORMAT csv)"
        distribute = "SELECT dist_join.distribute('t', 'id')"

        def measure(label: str, statement: str) -> None:
            for node in engine.cluster.nodes:
                node.sql("CHECKPOINT")
            started = time.perf_counter()
            run(session, statement)
            times.setdefault(label, []).append(time.perf_counter() - started)

        run(session, f"COPY ({CONTENT}) TO '{file}' (FORMAT csv)")
        for _ in range(ROUNDS):
            run(session, f"CREATE TABLE t ({COLUMNS})")
            measure("COPY into a plain table", copy)
            answers.update(run(session, CHECKSUM))
            measure("distribute() of that table", distribute)
            answers.update(run(session, CHECKSUM))
            run(session, "TRUNCATE t")
            measure("COPY into a distributed table", copy)
            answers.update(run(session, CHECKSUM))
            run(session, "DROP TABLE t")

    if len(answers) != 1:
        sys.exit(f"the tables had different rows: {answers}")
    plain = statistics.median(times["COPY into a plain table"])
    print("The rows agree. Median times, with the ANALYZE of a distributed table:")
    for label, seconds in times.items():
        median = statistics.median(seconds)
        print(f"  {label:32}{median:6.2f} s {median / plain:6.2f}x")


if __name__ == "__main__":
    main()
