"""Writes that join, against one server; then the coordinator's part in a very large one."""

import re
import sys
from contextlib import ExitStack

from cluster import Row, Session, run
from engines import DistJoin, Engine
from options import DATANODES, positive, scaled
from processes import cpu_seconds, peak_memory
from timing import plan_of, race, timed

ACCOUNTS, PAYMENTS, CHANGES = scaled(1_000_000), scaled(2_000_000), scaled(100_000)
INSERTED = positive("ROWS", int, str(scaled(10_000_000)))

ACCOUNT = "seqnum int PRIMARY KEY, branch int, amount int8"
ENTRY = "seqnum int, account int, amount int8"

# name: columns, the values of row i, rows
TABLES = {
    "accounts": (ACCOUNT, "i, i % 1000, i % 977", ACCOUNTS),
    "watched": (ACCOUNT, "i, i % 1000, i % 977", CHANGES),
    "payments": (ENTRY, f"i, (hashint8(i) & 2147483647) % {ACCOUNTS} + 1, i % 89 + 1", PAYMENTS),
    # Each is for another account, and every second one for an account that does not exist.
    "changes": (ENTRY, f"i, i * {ACCOUNTS // CHANGES} + i % 2 * {ACCOUNTS}, i % 83 + 1", CHANGES),
    "archive": (ENTRY, "i, 0, 0", 0),
}
TRIGGER = """
    CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.amount := least(NEW.amount, 900); RETURN NEW; END $$;
    CREATE TRIGGER cap BEFORE UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION cap()"""

ADD = "UPDATE accounts a SET amount = a.amount + c.amount"
FEW = ", ".join(f"({1 + ACCOUNTS * n // 5}, {n + 1})" for n in range(5))
UPSERT = """INSERT INTO accounts AS a SELECT account, 0, amount FROM changes
            ON CONFLICT (seqnum) DO"""
WRITES = {
    "update_values": f"{ADD} FROM (VALUES {FEW}) c (account, amount) WHERE a.seqnum = c.account",
    "update_from": f"{ADD} FROM changes c WHERE a.seqnum = c.account",
    "delete_using": "DELETE FROM payments p USING changes c WHERE p.account = c.account",
    "upsert_update": f"{UPSERT} UPDATE SET amount = a.amount + excluded.amount",
    "upsert_nothing": f"{UPSERT} NOTHING",
    "merge": """MERGE INTO accounts a USING changes c ON a.seqnum = c.account
                WHEN MATCHED AND c.amount < 10 THEN DELETE
                WHEN MATCHED THEN UPDATE SET amount = a.amount + c.amount
                WHEN NOT MATCHED THEN INSERT VALUES (c.account, 0, c.amount)""",
    "insert_colocated": "INSERT INTO archive SELECT * FROM payments WHERE amount % 2 = 0",
    "insert_grouped": """INSERT INTO archive SELECT a.seqnum, a.branch, sum(p.amount)
                         FROM accounts a JOIN payments p ON p.account = a.seqnum GROUP BY 1, 2""",
    "insert_returning": """INSERT INTO archive SELECT account, seqnum, amount FROM changes
                           RETURNING seqnum, amount""",
    "update_trigger": "UPDATE watched SET amount = amount + 1 WHERE branch < 100",
    "update_key": f"UPDATE accounts SET seqnum = seqnum + {ACCOUNTS} WHERE branch < 10",
}

LARGE_INSERT = "INSERT INTO pairs SELECT a.seqnum, b.seqnum FROM a JOIN b ON a.rd1 = b.rd1"


def timed_write(engine: Engine, session: Session, write: str) -> tuple[float, list[Row]]:
    """Its answer is what it returns, and a checksum of the table before the rollback."""
    table = re.findall(r"(?:INTO|UPDATE|FROM) (\w+)", write)[0]
    run(session, "BEGIN")
    seconds, rows = timed(session, write)
    rows += run(session, f"SELECT count(*), sum(hashtext(t::text)) FROM {table} t")
    run(session, "ROLLBACK")
    for node in engine.cluster.datanodes or engine.cluster.nodes:
        node.sql(f"VACUUM {table}")  # or later writes would pay for this one's dead rows
    return seconds, rows


def compare() -> None:
    print(f"Writes to {ACCOUNTS:,} and {PAYMENTS:,} rows, rolled back, on {DATANODES} datanodes")
    with ExitStack() as stack:
        engines = [stack.enter_context(kind.start()) for kind in (Engine, DistJoin)]
        for engine in engines:
            for name, definition in TABLES.items():
                engine.fill_table(name, *definition)
            engine.sql(TRIGGER)
            engine.analyze()
        by_port = {engine.cluster.coordinator.port: engine for engine in engines}
        race(engines, WRITES, lambda s, write: timed_write(by_port[s.info.port], s, write))


def insert_many() -> None:
    print(f"An insert of {INSERTED:,} rows from a join that redistributes, work_mem 4MB")
    with DistJoin.start() as engine:
        cluster = engine.cluster
        for node in cluster.nodes:
            node.sql("ALTER DATABASE app SET work_mem = '4MB'")
        # In each table rd1 takes every value below INSERTED once.
        for name, rd1 in (("a", f"{INSERTED} - i"), ("b", f"(i + {INSERTED // 3}) % {INSERTED}")):
            engine.fill_table(name, "seqnum int, rd1 int", f"i, {rd1}", INSERTED)
        engine.create_table("pairs", "seqnum int, partner int", "seqnum")
        engine.analyze()

        session = engine.connect()
        plan = plan_of(session, LARGE_INSERT)
        if "REDISTRIBUTE" not in plan:
            sys.exit(f"the plan does not redistribute:\n{plan}")

        before = cpu_seconds(cluster)
        seconds, _ = timed(session, LARGE_INSERT)
        cpu = {name: after - before[name] for name, after in cpu_seconds(cluster).items()}
        check_pairs(engine)

        # A run of its own, because watching the memory costs every server CPU time.
        engine.sql("TRUNCATE pairs")
        _, peaks = peak_memory(cluster, lambda: run(session, LARGE_INSERT))
        check_pairs(engine)

    total = sum(cpu.values())
    share = f"{cpu[cluster.coordinator.name] / total:.1%}" if total else "none"
    print(f"The rows are right, after {seconds:.1f} s.")
    print(f"The coordinator used {share} of all servers' {total:.1f} s of CPU time.")
    print("Peak private memory of any backend:")
    for name, megabytes in peaks.items():
        print(f"  {megabytes:5.1f} MB on {name}")


def check_pairs(engine: Engine) -> None:
    answer = engine.sql("SELECT count(*), sum(seqnum), sum(partner) FROM pairs")
    total = INSERTED * (INSERTED + 1) // 2
    if answer != [(INSERTED, total, total)]:
        sys.exit(f"the count and sums of the inserted rows are {answer}")


if __name__ == "__main__":
    compare()
    print()
    insert_many()
