"""Runs transfers, streamed writes and joins while random nodes are killed, and audits the books."""

from __future__ import annotations

import argparse
import os
import random
import signal
import sys
import time
from collections import Counter
from threading import Event

import books
import parcels
from clients import PATIENCE_SECONDS, Client
from cluster import Cluster, Node, script, start_cluster

FAULTS = [
    "wrong sums",
    "lost commits",
    "partial commits",
    "doubled rows",
    "hangs",
    "leftovers",
    "odd errors",
]


def kill(cluster: Cluster, node: Node) -> None:
    """Either the server stays down for a while, or it restarts after losing a process."""
    if random.random() < 0.5:
        script("ctl", cluster.directory, node.name, "stop", "-m", "immediate")
        time.sleep(2)
        script("ctl", cluster.directory, node.name, "start")
    else:
        ((pid,),) = node.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
        os.kill(pid, signal.SIGKILL)
        time.sleep(1)
    cluster.await_recovery()


def count_leftovers(cluster: Cluster) -> int:
    """Prepared transactions, backends, decisions and temporary files, once they should be gone."""
    # Each datanode remembers its last commit, and the coordinator keeps the decisions of those.
    query = """
        SELECT (SELECT count(*) FROM pg_prepared_xacts)
             + (SELECT count(*) FROM pg_stat_activity
                WHERE backend_type = 'client backend' AND pid <> pg_backend_pid())
             + (SELECT greatest(count(*) - 1, 0) FROM dist_join.commit_catalog)
             + (SELECT greatest(count(*) - (SELECT count(*) FROM dist_join.node_catalog), 0)
                FROM dist_join.decision_catalog)
             + (SELECT count(*) FROM pg_ls_tmpdir())"""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        left: int = sum(node.sql(query)[0][0] for node in cluster.nodes)
        if left == 0 or time.monotonic() > deadline:
            return left
        time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=900, help="how long to run (900)")
    parser.add_argument("--clients", type=int, default=16, help="concurrent sessions (16)")
    parser.add_argument("--kill-every", type=int, default=20, help="seconds between kills (20)")
    options = parser.parse_args()

    connections = str(options.clients * 10 + 20)
    settings = {"max_connections": connections, "max_prepared_transactions": connections}
    with start_cluster(settings=settings | {"autovacuum": "on"}) as cluster:
        cluster.coordinator.sql(books.SETUP)
        cluster.coordinator.sql(parcels.setup(lots=options.clients))
        if forms := parcels.unstreamed(cluster.coordinator):
            sys.exit(f"these writes do not stream between the datanodes: {', '.join(forms)}")
        counts: Counter[str] = Counter()
        stop = Event()
        clients = [Client(i, cluster.coordinator, stop) for i in range(options.clients)]
        for client in clients:
            client.start()

        started = time.monotonic()
        for due in range(options.kill_every, options.seconds, options.kill_every):
            time.sleep(max(0, started + due - time.monotonic()))
            node = random.choice(cluster.nodes)
            done = sum(len(client.acknowledged) for client in clients)
            print(f"{due:4} s: {done} transfers so far, killing {node.name}")
            kill(cluster, node)
            counts["kills"] += 1
        time.sleep(max(0, started + options.seconds - time.monotonic()))

        stop.set()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for client in clients:
            client.join(max(0, deadline - time.monotonic()))
            counts.update(client.counts)
            counts["hangs"] += client.is_alive()
        counts["leftovers"] = count_leftovers(cluster)
        counts.update(books.check(cluster, {t for c in clients for t in c.acknowledged}))
        counts.update(parcels.check(cluster, {t for c in clients for t in c.acknowledged_trips}))
        log = cluster.coordinator.log.read_text(errors="replace")
        counts["in-doubt transactions resolved"] = log.count(" in-doubt transaction ")
        for crash in cluster.new_crashes():
            if "signal 9" not in crash:
                counts["odd errors"] += 1
                print(crash)

    for name in sorted(counts.keys() - FAULTS) + FAULTS:
        print(f"{counts[name]:8}  {name}")
    work = ["transfers", "streaming joins", *(f"writes by {form}" for form in parcels.WRITES)]
    if missed := [name for name in work if not counts[name]]:
        sys.exit(f"there were no {' and no '.join(missed)}")
    sys.exit(any(counts[name] for name in FAULTS))


if __name__ == "__main__":
    main()
