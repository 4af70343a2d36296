"""The sessions that write and audit, and carry on when a node dies."""

from __future__ import annotations

import random
import time
from collections import Counter
from contextlib import closing
from threading import Event, Thread

import psycopg2

import books
import parcels
from cluster import Node, Session, run

PATIENCE_SECONDS = 60
# What a dead node, a conflict or a deadlock may give: SQLSTATE classes, and libpq's none.
EXPECTED_ERRORS = ("08", "40", "57P", "none")


class Client(Thread):
    def __init__(self, number: int, coordinator: Node, stop: Event) -> None:
        super().__init__(daemon=True)
        self.number, self.coordinator, self.stop = number, coordinator, stop
        self.last_transfer = self.last_trip = number * 10**9
        self.counts: Counter[str] = Counter()
        self.acknowledged: set[int] = set()
        self.acknowledged_trips: set[int] = set()

    def transfer(self, session: Session) -> None:
        self.last_transfer += 1
        books.transfer(session, self.last_transfer)
        self.acknowledged.add(self.last_transfer)
        self.counts["transfers"] += 1

    def trip(self, session: Session) -> None:
        self.last_trip += 1
        form = random.choice(list(parcels.WRITES))
        written = parcels.trip(session, self.last_trip, self.number, form)
        if written != parcels.LOT_SIZE:
            self.counts["wrong sums"] += 1
            print(f"{form} wrote {written} rows, not {parcels.LOT_SIZE}")
        self.acknowledged_trips.add(self.last_trip)
        self.counts[f"writes by {form}"] += 1

    def audit(self, session: Session) -> None:
        streaming = random.random() < 0.8
        level = random.choice(["READ COMMITTED", "REPEATABLE READ"])
        query = random.choice(random.choice((books.AUDITS, parcels.AUDITS)))

        run(session, f"BEGIN ISOLATION LEVEL {level}; SET LOCAL dist_join.enabled = {streaming}")
        if random.random() < 0.5:
            run(session, f"SELECT FROM accounts WHERE id = {random.randint(1, books.ACCOUNTS)}")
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
                random.choices((self.transfer, self.trip, self.audit), (5, 2, 3))[0](session)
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
