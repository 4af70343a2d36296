"""The memory and CPU time of a cluster's backends."""

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from cluster import Cluster, Session, run

SAMPLE_SECONDS = 0.01

Result = TypeVar("Result")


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


def peak_memory(cluster: Cluster, work: Callable[[], Result]) -> tuple[Result, dict[str, float]]:
    """The work's result, and for each node the most megabytes that any backend had meanwhile."""
    watchers = {node.name: node.connect() for node in cluster.nodes}
    peaks = dict.fromkeys(watchers, 0.0)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(work)
        while True:
            is_done = job.done()
            for name, watcher in watchers.items():
                peaks[name] = max(peaks[name], largest_backend_kb(watcher) / 1024)
            if is_done:
                return job.result(), peaks
            time.sleep(SAMPLE_SECONDS)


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
