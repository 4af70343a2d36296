"""Counts what a run has covered, keeps its failures, and judges it."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from plans import MECHANISMS
from terms import Feature

MIN_DISTRIBUTED = 0.5  # falling back to the stock plans would pass every comparison
MIN_VECTORS = 0.5  # and so would falling back to row nodes
MAX_SKIPPED = 0.05
LONG_RUN = 10_000  # queries, among which every feature and mechanism must occur
FAILURES = Path("results/differential-failures.log")


def symptom_of(problem: str) -> str:
    return re.sub(r"\d+", "N", problem.splitlines()[0])


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    shortest: dict[str, str] = field(default_factory=dict)  # failure, for each symptom
    skips: Counter[str] = field(default_factory=Counter)  # errors on plain tables
    lock: Lock = field(default_factory=Lock)

    def count(self, *what: str) -> None:
        with self.lock:
            self.counts.update(what)

    def skip(self, error: str) -> None:
        with self.lock:
            self.counts["skipped"] += 1
            self.skips[symptom_of(error)] += 1

    def fail(self, problem: str, details: str) -> None:
        symptom = symptom_of(problem)
        text = f"{problem.strip()}\n{details}"
        with self.lock:
            self.counts["failed"] += 1
            self.shortest[symptom] = min(self.shortest.get(symptom, text), text, key=len)
            FAILURES.parent.mkdir(exist_ok=True)
            with FAILURES.open("a") as log:
                print(text, end="\n\n", file=log)

    def conclude(self, whole_run: bool) -> bool:
        counts = self.counts
        for failure in self.shortest.values():
            print(f"\nFAILED: {failure}")
        share = counts["distributed"] / max(1, counts["explained"])
        print(
            f"\n{counts['queries']} queries: {counts['failed']} failed, "
            f"{counts['skipped']} skipped, {counts['empty']} without rows; "
            f"{share:.0%} of {counts['explained']} plans joined only on the datanodes"
        )
        in_vectors = counts["in vectors"] / max(1, counts["vectors forced"])
        print(
            f"{in_vectors:.0%} of {counts['vectors forced']} plans had vector nodes when forced to"
        )
        for symptom, times in self.skips.most_common(5):
            print(f"Skipped {times}: {symptom}")
        features = [feature.value for feature in Feature]
        print("Queries with", ", ".join(f"{name}: {counts[name]}" for name in features))
        print(
            f"Of {counts['analyzed']} queries under EXPLAIN ANALYZE, with",
            ", ".join(f"{name}: {counts[name]}" for name in MECHANISMS),
        )
        missed = [name for name in (*features, *MECHANISMS) if not counts[name]]
        if missed and counts["queries"] >= LONG_RUN:
            print(f"FAILED: no query had {' or '.join(missed)}")
            return False
        if whole_run and share < MIN_DISTRIBUTED:
            print(f"FAILED: fewer than {MIN_DISTRIBUTED:.0%} were distributed")
            return False
        if counts["vectors forced"] >= 20 and in_vectors < MIN_VECTORS:
            print(f"FAILED: fewer than {MIN_VECTORS:.0%} had vector nodes")
            return False
        if whole_run and counts["skipped"] > MAX_SKIPPED * counts["queries"]:
            print(f"FAILED: more than {MAX_SKIPPED:.0%} failed or timed out on plain tables")
            return False
        return not counts["failed"]
