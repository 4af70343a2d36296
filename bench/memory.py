"""Peak private memory of any backend during a large join that moves both sides."""

import sys
import time

from cluster import run
from engines import DistJoin
from options import DATANODES, scaled
from processes import peak_memory

ROWS = scaled(15_000_000)  # in each of two tables
QUERY = "SELECT count(*) FROM a JOIN b ON a.rd1 = b.rd1"


def main() -> None:
    print(f"A join that redistributes {2 * ROWS:,} rows, on {DATANODES} datanodes, work_mem 4MB")
    with DistJoin.start() as engine:
        for node in engine.cluster.nodes:
            node.sql("ALTER DATABASE app SET work_mem = '4MB'")
        # In each table rd1 takes every value below ROWS once.
        for name, rd1 in (("a", f"{ROWS} - i"), ("b", f"(i + {ROWS // 3}) % {ROWS}")):
            engine.create_table(name, "seqnum int, rd1 int", "seqnum")
            engine.sql(f"INSERT INTO {name} SELECT i, {rd1} FROM generate_series(1, {ROWS}) i")
        engine.analyze()

        plan = "\n".join(line for (line,) in engine.sql(f"EXPLAIN {QUERY}"))
        if plan.count("REDISTRIBUTE") != 2:
            sys.exit(f"the plan does not redistribute both tables:\n{plan}")

        started = time.perf_counter()
        answer, peaks = peak_memory(engine.cluster, lambda: run(engine.connect(), QUERY))
        seconds = time.perf_counter() - started

    if answer != [(ROWS,)]:
        sys.exit(f"counted {answer}, not {ROWS}")
    print(f"The answer is right, after {seconds:.1f} s. Peak private memory of any backend:")
    for name, megabytes in peaks.items():
        print(f"  {megabytes:5.1f} MB on {name}")


if __name__ == "__main__":
    main()
