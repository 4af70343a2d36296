"""Transfers between accounts, row by row, and the audits of their books."""

from __future__ import annotations

import random
from collections import Counter

from cluster import Cluster, Session, run

ACCOUNTS = 1000
OPENING_BALANCE = 1000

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


def has_receipt(transfer: int) -> bool:
    return transfer % 3 == 0


def transfer(session: Session, transfer: int) -> None:
    amount = random.randint(1, 100)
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


def check(cluster: Cluster, acknowledged: set[int]) -> Counter[str]:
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
    return counts
