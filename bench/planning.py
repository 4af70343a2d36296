"""What planning costs, and what a wrong estimate costs."""

import statistics

from cluster import Session, run
from engines import DistJoin, Engine
from joins import LARGE, NARROW, SCATTERED, TOTALS, load
from options import DATANODES, ROUNDS
from timing import plan_of, time_query

TABLES = 12
SHAPES = {
    "chain": [f"t{i}.seqnum = t{i - 1}.rd1" for i in range(1, TABLES)],
    "star": [f"t{i}.seqnum = t0.rd1 + {i}" for i in range(1, TABLES)],
    "one key": [f"t{i}.rd1 = t0.rd1" for i in range(1, TABLES)],
}


def ms_to_plan(session: Session, query: str) -> float:
    return float(run(session, f"EXPLAIN (SUMMARY, FORMAT JSON) {query}")[0][0][0]["Planning Time"])


def planning_time(engine: Engine) -> None:
    print(f"Planning a join of {TABLES} tables on {DATANODES} datanodes, median ms")
    tables = ", ".join(f"{'small' if i % 2 else 'a'} t{i}" for i in range(TABLES))
    for geqo in ("on", "off"):
        for shape, conditions in SHAPES.items():
            query = f"SELECT count(*) FROM {tables} WHERE {' AND '.join(conditions)}"
            sessions = [
                engine.session_with(f"dist_join.enabled = {enabled}", f"geqo = {geqo}")
                for enabled in ("off", "on")
            ]
            rounds = [[ms_to_plan(s, query) for s in sessions] for _ in range(1 + 3 * ROUNDS)]
            stock, ours = (statistics.median(times[i] for times in rounds[1:]) for i in (0, 1))
            print(f"  {shape:8} geqo {geqo:4}{ours:7.1f}, stock {stock:7.1f}: {ours / stock:.2f}x")


def wrong_estimates(engine: Engine) -> None:
    print(f"A side that is 100 times its estimate, joined to {LARGE:,} rows, median ms")
    sessions = {
        "default": engine.connect(),
        "redistribute": engine.session_with("dist_join.enable_broadcast = off"),
        "broadcast": engine.session_with("dist_join.enable_redistribute = off"),
    }
    for rows in (LARGE // 10, LARGE // 3, LARGE):
        # Statistics are taken when only one row in a hundred has the wanted value.
        engine.sql("DROP TABLE IF EXISTS grown")
        values = f"i, {SCATTERED}, i % 100 = 0"
        engine.fill_table("grown", f"{NARROW}, wanted bool", values, rows)
        engine.analyze()
        for node in engine.cluster.datanodes:
            node.sql("UPDATE grown SET wanted = true")
            node.sql("VACUUM FULL grown")

        query = f"{TOTALS} grown x JOIN b y ON x.rd1 = y.rd1 WHERE x.wanted"
        assert "BROADCAST" in plan_of(sessions["default"], query)
        times = time_query(sessions, query)
        cells = ", ".join(f"{name} {1000 * seconds:.0f}" for name, seconds in times.items())
        print(f"  {rows:10,} rows: {cells}: {times['default'] / min(times.values()):.2f}x the best")


def main() -> None:
    with DistJoin.start() as engine:
        load(engine, ("a", "b", "small"))
        planning_time(engine)
        print()
        wrong_estimates(engine)


if __name__ == "__main__":
    main()
