"""COPY into a distributed table with a foreign key, against plain tables with that key."""

import statistics
import sys
import time

from cluster import run
from engines import DistJoin
from options import DATANODES, ROUNDS, scaled

ROWS = scaled(5_000_000)
PARENTS = ROWS // 5
COLUMNS = "id bigint, account int REFERENCES account, amount numeric(10,2), note text"
CONTENT = f"""SELECT i, i * 7919 % {PARENTS}, i % 99991 / 100.0, 'note ' || i
              FROM generate_series(1::int8, {ROWS}) i"""
PLAIN = "plain tables"
KEYS = {PLAIN: None, "co-located": "account", "off the key": "id"}


def main() -> None:
    print(f"Loading {ROWS:,} rows that refer to {PARENTS:,}, on {DATANODES} datanodes")
    times: dict[str, list[float]] = {label: [] for label in KEYS}
    answers = set()

    with DistJoin.start() as engine:
        session = engine.connect()
        file = engine.cluster.directory / "nodes" / "keys.csv"
        run(session, f"COPY ({CONTENT}) TO '{file}' (FORMAT csv)")

        for label, key in list(KEYS.items()) * ROUNDS:
            run(session, "CREATE TABLE account (id int PRIMARY KEY)")
            run(session, f"INSERT INTO account SELECT generate_series(0, {PARENTS - 1})")
            run(session, f"CREATE TABLE t ({COLUMNS})")
            if key:
                run(session, "SELECT dist_join.distribute('account')")
                run(session, f"SELECT dist_join.distribute('t', '{key}')")
            engine.analyze()

            started = time.perf_counter()
            run(session, f"COPY t FROM '{file}' (FORMAT csv)")
            times[label].append(time.perf_counter() - started)
            answers.update(run(session, "SELECT count(*), sum(account), sum(amount) FROM t"))
            run(session, "DROP TABLE t, account")

    if len(answers) != 1:
        sys.exit(f"the tables had different rows: {answers}")
    plain = statistics.median(times[PLAIN])
    print("The rows agree. Median times, with the ANALYZE of a distributed table:")
    for label, seconds in times.items():
        median = statistics.median(seconds)
        print(f"  {label:16}{median:6.2f} s {median / plain:6.2f}x")


if __name__ == "__main__":
    main()
