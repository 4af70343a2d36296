"""How the work spreads over more datanodes, and how the time grows with more rows."""

import re
import statistics

from cluster import run
from engines import DistJoin, Engine
from joins import NARROW, QUERIES, TOTALS, load
from options import ROUNDS, scaled
from processes import cpu_seconds
from timing import plan_of, timed

QUERY = QUERIES["inner_move_both"]
RUNS = 3 * ROUNDS  # CPU time is counted in ticks of 10 ms


def busiest_datanode(engine: Engine) -> float:
    session = engine.connect()
    run(session, QUERY)
    before = cpu_seconds(engine.cluster)
    for _ in range(RUNS):
        run(session, QUERY)
    coordinator, *datanodes = (
        (after - before[name]) / RUNS for name, after in cpu_seconds(engine.cluster).items()
    )
    share = coordinator / (coordinator + sum(datanodes))
    print(
        f"  {len(datanodes):2} datanodes: {1000 * max(datanodes):5.0f} ms on the busiest; "
        f"the coordinator uses {share:.1%} of all CPU"
    )
    return max(datanodes)


def print_balance(engine: Engine) -> None:
    plan = plan_of(engine.connect(), QUERIES["inner_skewed"], "ANALYZE, VERBOSE")
    received = dict.fromkeys((node.name for node in engine.cluster.datanodes), 0)
    for name, rows in re.findall(r"Datanode (\w+): rows=(\d+)", plan):
        received[name] += int(rows)
    excess = max(received.values()) * len(received) / sum(received.values())
    print(f"      with half the rows on one key, the busiest receives {excess:.2f}x the mean")


def scale_out() -> None:
    print("CPU time of a join that moves both sides")
    busiest = []
    for datanodes in (2, 12):
        with DistJoin.start(datanodes) as engine:
            load(engine, ("a", "b", "skewed"))
            busiest.append(busiest_datanode(engine))
            print_balance(engine)
    print(f"The busiest datanode's time falls {busiest[0] / busiest[1]:.1f}x.")


def grow() -> None:
    """The sizes take turns. A join that fits work_mem at one size may spill at the other."""
    sizes = {"few": scaled(500_000), "many": scaled(5_000_000)}
    print(f"The same join of {4 * sizes['few']:,} and of {4 * sizes['many']:,} rows, median ms")
    with DistJoin.start() as engine:
        for size, rows in sizes.items():
            engine.fill_table(f"a_{size}", NARROW, f"i, i * 7919 % {rows}", rows)
            scattered = f"(hashint8(i) & 2147483647) % {rows}"
            engine.fill_table(f"b_{size}", NARROW, f"i, {scattered}", 3 * rows)
        engine.analyze()

        queries = [f"{TOTALS} a_{size} x JOIN b_{size} y ON x.rd1 = y.rd1" for size in sizes]
        for work_mem in ("64MB", "4MB", "1MB"):
            session = engine.session_with(f"work_mem = '{work_mem}'")
            spills = sum("Spilled Partitions" in plan_of(session, q, "ANALYZE") for q in queries)
            rounds = [[timed(session, query)[0] for query in queries] for _ in range(ROUNDS)]
            few, many = (statistics.median(times[i] for times in rounds) for i in (0, 1))
            memory = ("neither spills", "one spills", "both spill")[spills]
            print(
                f"  work_mem {work_mem:>4}, {memory:15}"
                f"{1000 * few:6.0f}{1000 * many:7.0f}: {many / few:.1f}x the time"
            )


if __name__ == "__main__":
    scale_out()
    print()
    grow()
