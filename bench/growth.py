"""Statements whose cost could grow faster than their work."""

import statistics
import sys
import time
from collections.abc import Callable

from cluster import Session, run
from engines import DistJoin, Engine
from options import ROUNDS, scaled
from processes import peak_memory
from timing import timed

LINKS = 14
CHAIN = (
    "WITH c0 AS (SELECT seqnum FROM a)"
    + "".join(
        f", c{i + 1} AS (SELECT seqnum FROM c{i} x JOIN c{i} y USING (seqnum))"
        for i in range(LINKS)
    )
    + f" SELECT count(*) FROM c{LINKS}"
)
WIDE_VALUES = scaled(10_000)


def measure_memory(engine: Engine) -> list[float]:
    engine.fill_table("a", "seqnum int", "i", 1000)
    engine.fill_table("docs", "seqnum int, body text", "i, repeat(md5(i::text), 3200)", WIDE_VALUES)
    peaks = []
    for statement in (CHAIN, "ANALYZE docs"):
        session = engine.connect()
        rows, by_node = peak_memory(engine.cluster, lambda: run(session, statement))
        if rows not in ([], [(1000,)]):
            sys.exit(f"{engine.name} counted {rows}")
        peaks.append(max(by_node.values()))
        session.close()
    return peaks


def commit_updates(key: str) -> Callable[[Session, int], float]:
    def commit(session: Session, updates: int) -> float:
        run(
            session,
            f"""BEGIN; DO $$ BEGIN FOR i IN 1 .. {updates} LOOP
                    UPDATE r SET n = n + 1 WHERE id = {key};
                END LOOP; END $$""",
        )
        return timed(session, "COMMIT")[0]

    return commit


def add_partitions(session: Session, count: int) -> float:
    run(session, "CREATE TABLE p (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day)")
    run(session, "SELECT dist_join.distribute('p')")
    started = time.perf_counter()
    for i in range(count):
        run(session, f"CREATE TABLE p{i} PARTITION OF p FOR VALUES FROM ({i}) TO ({i + 1})")
    seconds = time.perf_counter() - started
    run(session, "DROP TABLE p")
    return seconds


def measure_times(engine: Engine) -> None:
    session = engine.connect()
    run(session, "CREATE TABLE r (id int PRIMARY KEY, n int)")
    run(session, "INSERT INTO r SELECT i, 0 FROM generate_series(1, 10000) i")
    run(session, "SELECT dist_join.replicate('r')")

    print(f"{'median ms':52}{'once':>10}{'ten times':>10}{'ratio':>8}")
    for label, work, size in (
        ("COMMIT after 300 updates of one replicated row", commit_updates("1"), 300),
        ("COMMIT after 300 updates of different replicated rows", commit_updates("i"), 300),
        ("adding 30 partitions, one at a time", add_partitions, 30),
    ):
        work(session, size)
        rounds = [(work(session, size), work(session, 10 * size)) for _ in range(ROUNDS)]
        once, ten_times = (1000 * statistics.median(times) for times in zip(*rounds))
        print(f"{label:54}{once:8.1f}{ten_times:10.1f}{ten_times / once:7.1f}x")


def main() -> None:
    with Engine.start() as single, DistJoin.start() as engine:
        print(f"{'peak MB of any backend':52}{single.name:>10}{engine.name:>10}")
        labels = (f"{LINKS} chained WITH queries", f"ANALYZE of {WIDE_VALUES:,} values of 100 kB")
        for label, plain, ours in zip(labels, measure_memory(single), measure_memory(engine)):
            print(f"{label:52}{plain:10.1f}{ours:10.1f}")
        measure_times(engine)


if __name__ == "__main__":
    main()
