"""Runs transfers and streaming joins while random nodes are killed, and audits the books."""

from __future__ import annotations

import argparse
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import closing
from threading import Event, Thread

import psycopg2

from cluster import Cluster, Node, Session, run, script, start_cluster

ACCOUNTS = 1000
OPENING_BALANCE = 1000
PATIENCE_SECONDS = 60
FAULTS = ["wrong sums", "lost commits", "partial commits", "hangs", "leftovers", "odd errors"]

# A transfer has two legs. Each changes a distributed account or a replicated till.
SETUP = f"""
    CREATE TABLE accounts (id int PRIMARY KEY, balance int);
    CREATE TABLE legs (transfer int8, account int, amount int, spread float8 DEFAULT random());
    CREATE TABLE tills (id int PRIMARY KEY, cash int);
    CREATE TABLE receipts (transfer int8);
    INSERT INTO accounts SELECT i, {OPENING_BALANCE} FROM generate_series(1, {ACCOUNTS}) i;
    INSERT INTO tills SELECT i, 0 FROM generate_series(1, 100) i;
    SELECT dist_join.distribute('accounts', 'id');
    SELECT dist_join.distribute('legs', 'spread');
    SELECT dist_join.replicate('tills');
    ANALYZE
"""

# Each gives zeros, and nothing else, in any consistent state.
AUDITS = [
    f"""SELECT count(*) FILTER (WHERE balance <> {OPENING_BALANCE} + coalesce(moved, 0)),
               count(*) - {ACCOUNTS}
        FROM accounts LEFT JOIN (SELECT account, sum(amount) AS moved FROM legs GROUP BY 1) m
             ON account = id""",
    f"""SELECT sum(a.balance) - {ACCOUNTS * OPENING_BALANCE} + (SELECT sum(cash) FROM tills)
        FROM accounts a JOIN accounts b ON b.id = {ACCOUNTS + 1} - a.id""",
]

# What a dead node, a conflict or a deadlock may give: SQLSTATE classes, and libpq's none.
EXPECTED_ERRORS = ("08", "40", "57P", "none")


def has_receipt(transfer: int) -> bool:
    return transfer % 3 == 0


class Client(Thread):
    def __init__(self, number: int, coordinator: Node, stop: Event) -> None:
        super().__init__(daemon=True)
        self.coordinator, self.stop = coordinator, stop
        self.last_transfer = number * 10**9
        self.counts: Counter[str] = Counter()
        self.acknowledged: set[int] = set()

    def transfer(self, session: Session) -> None:
        self.last_transfer += 1
        transfer, amount = self.last_transfer, random.randint(1, 100)
        payer, payee = random.sample(range(1, ACCOUNTS + 1), 2)

        run(session, "BEGIN")
        run(session, f"UPDATE accounts SET balance = balance - {amount} WHERE id = {payer}")
        if random.random() < 0.05:
            run(session, f"UPDATE tills SET cash = cash + {amount} WHERE id = {payee % 100 + 1}")
            payee = 0
        else:
            run(session, f"UPDATE accounts SET balance = balance + {amount} WHERE id = {payee}")
        run(
            session,
            f"INSERT INTO legs VALUES ({transfer}, {payer}, -{amount}),"
            f" ({transfer}, {payee}, {amount})",
        )
        if has_receipt(transfer):
            run(session, f"INSERT INTO receipts VALUES ({transfer})")
        run(session, "COMMIT")
        self.acknowledged.add(transfer)
        self.counts["transfers"] += 1

    def audit(self, session: Session) -> None:
        streaming = random.random() < 0.8
        level = random.choice(["READ COMMITTED", "REPEATABLE READ"])
        query = random.choice(AUDITS)

        run(session, f"BEGIN ISOLATION LEVEL {level}; SET LOCAL dist_join.enabled = {streaming}")
        if random.random() < 0.5:
            run(session, f"SELECT FROM accounts WHERE id = {random.randint(1, ACCOUNTS)}")
        (row,) = run(session, query)
        if any(value != 0 for value in row):
            self.counts["wrong sums"] += 1
            print(f"wrong sum {row} at {level} from: {query}")
        run(session, "COMMIT")
        self.counts["streaming joins" if streaming else "stock joins"] += 1

    def note(self, error: psycopg2.Error) -> None:
        state = error.pgcode or "none"
        if "statement timeout" in str(error):
            self.counts["hangs"] += 1
        elif state.startswith(EXPECTED_ERRORS):
            self.counts[f"errors with SQLSTATE {state}"] += 1
        else:
            self.counts["odd errors"] += 1
            print(f"{state} {error}")

    def work(self, session: Session) -> None:
        run(session, f"SET statement_timeout = '{PATIENCE_SECONDS}s'; SET dist_join.force = on")
        while not self.stop.is_set():
            try:
                (self.transfer if random.random() < 0.7 else self.audit)(session)
            except psycopg2.Error as error:
                self.note(error)
                run(session, "ROLLBACK")
                time.sleep(0.05)

    def run(self) -> None:
        while not self.stop.is_set():
            try:
                with closing(self.coordinator.connect()) as session:
                    self.work(session)
            except psycopg2.Error:
                time.sleep(0.1)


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


def check_books(cluster: Cluster, acknowledged: set[int]) -> Counter[str]:
    sql = cluster.coordinator.sql
    legs = Counter(
        t for node in cluster.datanodes for (t,) in node.sql("SELECT transfer FROM legs")
    )
    receipts = {transfer for (transfer,) in sql("SELECT transfer FROM receipts")}
    tills = "SELECT * FROM tills ORDER BY id"

    counts: Counter[str] = Counter()
    counts["wrong sums"] = sum(any(sql(query)[0]) for query in AUDITS)
    counts["lost commits"] = len(acknowledged - legs.keys())
    counts["partial commits"] = (
        sum(count != 2 for count in legs.values())
        + len(receipts ^ set(filter(has_receipt, legs)))
        + sum(node.sql(tills) != sql(tills) for node in cluster.datanodes)
    )
    counts["commits whose reply was lost"] = len(legs.keys() - acknowledged)
    counts["in-doubt transactions resolved"] = cluster.coordinator.log.read_text(
        errors="replace"
    ).count(" in-doubt transaction ")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=900, help="how long to run (900)")
    parser.add_argument("--clients", type=int, default=16, help="concurrent sessions (16)")
    parser.add_argument("--kill-every", type=int, default=20, help="seconds between kills (20)")
    options = parser.parse_args()

    connections = str(options.clients * 10 + 20)
    settings = {"max_connections": connections, "max_prepared_transactions": connections}
    with start_cluster(settings=settings | {"autovacuum": "on"}) as cluster:
        cluster.coordinator.sql(SETUP)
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
        counts.update(check_books(cluster, {t for c in clients for t in c.acknowledged}))
        for crash in cluster.new_crashes():
            if "signal 9" not in crash:
                counts["odd errors"] += 1
                print(crash)

    for name in sorted(counts.keys() - FAULTS) + FAULTS:
        print(f"{counts[name]:8}  {name}")
    worked = counts["transfers"] > 0 and counts["streaming joins"] > 0
    sys.exit(not worked or any(counts[name] for name in FAULTS))


if __name__ == "__main__":
    main()
