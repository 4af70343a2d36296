"""Peak private memory of any backend during a large join that moves both sides."""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from cluster import Session, run
from engines import DistJoin
from options import DATANODES, scaled

ROWS = scaled(15_000_000)  # in each of two tables
QUERY = "SELECT count(*) FROM a JOIN b ON a.rd1 = b.rd1"
SAMPLE_SECONDS = 0.05


def private_kb(pid: int) -> int:
    """Resident memory that is neither shared nor backed by a file; 0 for a process that ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    found = re.search(r"RssAnon:\s*(\d+)", status)
    return int(found[1]) if found else 0


def largest_backend_kb(session: Session) -> int:
    return max(private_kb(pid) for (pid,) in run(session, "SELECT pid FROM pg_stat_activity"))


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

        watchers = {node.name: node.connect() for node in engine.cluster.nodes}
        peaks = dict.fromkeys(watchers, 0)
        started = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(run, engine.connect(), QUERY)
            while wait([answer], SAMPLE_SECONDS).not_done:
                for name, watcher in watchers.items():
                    peaks[name] = max(peaks[name], largest_backend_kb(watcher))
        seconds = time.perf_counter() - started

    if answer.result() != [(ROWS,)]:
        sys.exit(f"counted {answer.result()}, not {ROWS}")
    print(f"The answer is right, after {seconds:.1f} s. Peak private memory of any backend:")
    for name, kb in peaks.items():
        print(f"  {kb / 1024:5.1f} MB on {name}")


if __name__ == "__main__":
    main()
