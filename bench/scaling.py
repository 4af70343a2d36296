"""How the work spreads over more datanodes, and how the time grows with more rows."""

import os
import re
from pathlib import Path

from cluster import Cluster, run
from engines import DistJoin, Engine
from joins import NARROW, QUERIES, load
from options import DATANODES, ROUNDS, scaled
from timing import plan_of, time_query

QUERY = QUERIES["inner_move_both"]
RUNS = 3 * ROUNDS  # CPU time is counted in ticks of 10 ms


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    """For each node, the CPU time of its postmaster and of all children, ended or not."""
    ticks = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            continue
        ticks[stat.parent.name, fields[1]] = sum(map(int, fields[11:15]))

    seconds = {}
    for node in cluster.nodes:
        pid = (node.log.with_suffix("") / "postmaster.pid").read_text().split()[0]
        own = sum(count for family, count in ticks.items() if pid in family)
        seconds[node.name] = own / os.sysconf("SC_CLK_TCK")
    return seconds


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
    print(f"The same join on {DATANODES} datanodes, with work_mem at 4MB")
    times: list[float] = []
    with DistJoin.start() as engine:
        for rows in (scaled(500_000), scaled(5_000_000)):
            engine.sql("DROP TABLE IF EXISTS a, b")
            engine.fill_table("a", NARROW, f"i, i * 7919 % {rows}", rows)
            engine.fill_table("b", NARROW, f"i, (hashint8(i) & 2147483647) % {rows}", 3 * rows)
            engine.analyze()
            times += time_query({"": engine.session_with("work_mem = '4MB'")}, QUERY).values()
            print(f"  {4 * rows:12,} rows: {1000 * times[-1]:6.0f} ms")
    print(f"Ten times the rows take {times[1] / times[0]:.1f}x the time.")


if __name__ == "__main__":
    scale_out()
    print()
    grow()
