"""Compares the answers to random queries on distributed tables with those on plain tables.

A round is a schema and its queries, all made from one seed. A run is the rounds of
consecutive seeds.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random, randrange
from threading import Event, Lock

import psycopg2

import schema
from answers import FORMS, ORDERED_FORMS, Case, use_canonical_values
from cluster import Cluster, Row, run, start_cluster
from queries import Queries, Relation

DATANODES = 3
MIN_DISTRIBUTED = 0.5  # falling back to the stock plans would pass every comparison
MAX_SKIPPED = 0.05
EXPLAINED_PER_ROUND = 50
FAILURES = Path("results/differential-failures.log")

FORCE = "SET LOCAL dist_join.force = on;"
MODES = {
    "default": "",
    "forced": FORCE,
    "no broadcast": FORCE + "SET LOCAL dist_join.enable_broadcast = off;",
    "no redistribute": FORCE + "SET LOCAL dist_join.enable_redistribute = off;",
    "little memory": FORCE + "SET LOCAL work_mem = '64kB';",
}
ZONES = ("UTC", "Asia/Kolkata", "America/Los_Angeles")


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    shortest: dict[str, str] = field(default_factory=dict)  # failure, for each symptom
    lock: Lock = field(default_factory=Lock)

    def count(self, what: str) -> None:
        with self.lock:
            self.counts[what] += 1

    def fail(self, problem: str, details: str) -> None:
        symptom = re.sub(r"\d+", "N", problem.splitlines()[0])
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
        if whole_run and share < MIN_DISTRIBUTED:
            print(f"FAILED: fewer than {MIN_DISTRIBUTED:.0%} were distributed")
            return False
        if whole_run and counts["skipped"] > MAX_SKIPPED * counts["queries"]:
            print(f"FAILED: more than {MAX_SKIPPED:.0%} failed or timed out on plain tables")
            return False
        return not counts["failed"]


def is_distributed(plan: list[Row]) -> bool:
    """There is a GATHER, and outside of GATHERs no join and no foreign scan."""
    gathers, remote_below = 0, None
    for (line,) in plan:
        indent = len(line) - len(line.lstrip())
        if remote_below is not None and indent > remote_below:
            continue
        remote_below = None
        if "(type: GATHER)" in line:
            gathers, remote_below = gathers + 1, indent
        elif re.search(r"Join$|Nested Loop|Foreign Scan", line):
            return False
    return gathers > 0


class Round:
    def __init__(self, cluster: Cluster, seed: int, report: Report) -> None:
        self.cluster, self.seed, self.report = cluster, seed, report
        rng = Random(seed)
        self.tables = schema.random_tables(rng)
        cluster.reset()
        self.placed, self.plain = schema.load(rng, cluster, self.tables)

        # Views, materialized or not, cannot use temporary tables.
        self.lasting = [Relation.of_table(t) for t in self.tables if t.placement != "temporary"]
        self.temporary = [Relation.of_table(t) for t in self.tables if t.placement == "temporary"]
        self.view = view = Queries(rng, self.lasting, with_parameters=False).query(0)
        self.lasting.append(Relation.of_query("v", view))
        for session, timeout in ((self.placed, "60s"), (self.plain, "5s")):
            use_canonical_values(session)
            run(session, f"CREATE VIEW v AS {view.sql}; SET statement_timeout = '{timeout}'")

    def close(self) -> None:
        self.placed.close()
        self.plain.close()

    def make_case(self, rng: Random) -> Case:
        form = rng.choices(list(FORMS), weights=(80, 10, 3, 1, 1, 1, 1, 1))[0]
        relations = self.lasting + ([] if form == "materialized view" else self.temporary)
        generator = Queries(rng, relations, with_parameters=form == "prepared")
        query = generator.statement()

        types = ", ".join(parameter.kind.types[0] for parameter in generator.parameters)
        values = ", ".join(parameter.sql for parameter in generator.parameters)
        zone = f"SET LOCAL timezone = '{rng.choice(ZONES)}';\n"
        sql = FORMS[form].format(
            query=query.sql,
            types=types and f"({types})",
            values=values and f"({values})",
            file=self.cluster.directory / "nodes" / "copy.txt",
        )
        if form == "prepared":
            explain = sql.replace("EXECUTE q", "EXPLAIN (COSTS OFF) EXECUTE q")
        else:
            explain = f"EXPLAIN (COSTS OFF) {query.sql}"
        return Case(zone + sql, zone + explain, query.sorted_on if form in ORDERED_FORMS else 0)

    def draw_case(self, rng: Random) -> tuple[Case, list[Row] | None]:
        """A case and its answer on plain tables, if they give one."""
        while True:
            case = self.make_case(rng)
            try:
                expected = case.run(self.plain, "")
            except psycopg2.Error:
                if self.plain.closed:
                    raise
                return case, None
            # An empty answer proves little, and random conditions make many.
            if expected or rng.random() < 0.15:
                return case, expected

    def check(self, number: int, every_mode: bool, verbose: bool) -> None:
        rng = Random(f"{self.seed}/{number}")
        case, expected = self.draw_case(rng)
        modes = list(MODES) if every_mode else [rng.choice(list(MODES))]
        if verbose:
            print(*(f"{t.name}: {t.placement}, key {t.key.name}" for t in self.tables), sep="\n")
            print(f"v: {self.view.sql}\n\n{case.sql}")

        self.report.count("queries")
        if expected is None:
            self.report.count("skipped")
            return
        if not expected:
            self.report.count("empty")

        for mode in modes:
            try:
                if mode == modes[0] and number < EXPLAINED_PER_ROUND:
                    plan = case.run(self.placed, FORCE, explain=True)
                    self.report.count("explained")
                    self.report.count("distributed" if is_distributed(plan) else "local")
                if verbose:
                    plan = case.run(self.placed, MODES[mode], explain=True)
                    print(f"\n-- {mode}", *(line for (line,) in plan), sep="\n")
                problem = case.difference(expected, case.run(self.placed, MODES[mode]))
            except psycopg2.Error as error:
                problem = f"{error.pgcode} {error}"
            if problem:
                again = f'make differential OPTIONS="--seed {self.seed} --only {number}"'
                self.report.fail(problem, f'mode "{mode}": {case.sql}\nto repeat: {again}')
                return


def run_rounds(
    cluster: Cluster, seeds: Iterator[int], args: argparse.Namespace, report: Report, stop: Event
) -> None:
    for seed in seeds:
        left = args.queries - (seed - args.seed) * args.per_round
        numbers = range(min(left, args.per_round)) if args.only is None else [args.only]
        with closing(Round(cluster, seed, report)) as round_:
            for number in numbers:
                if stop.is_set():
                    return
                round_.check(number, args.every_mode, verbose=args.only is not None)
                if round_.placed.closed:
                    break
        cluster.await_recovery()
        for crash in cluster.new_crashes():
            report.fail(f"a server crashed\n{crash:.1000}", f"in the round of seed {seed}")
        print(f"seed {seed}: {report.counts['queries']} queries, {report.counts['failed']} failed")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=randrange(10**6), help="default: random")
    parser.add_argument("--queries", type=int, default=50_000, help="default: %(default)s")
    parser.add_argument("--per-round", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=2, help="clusters; default: %(default)s")
    parser.add_argument(
        "--every-mode", action="store_true", help="run each query in all modes, not a random one"
    )
    parser.add_argument(
        "--only", type=int, metavar="N", help="run the seed's Nth query, and show its plans"
    )
    args = parser.parse_args()
    if min(args.queries, args.per_round, args.jobs) < 1:
        parser.error("--queries, --per-round and --jobs must be positive")
    if args.only is not None:
        args.queries, args.jobs, args.every_mode = 1, 1, True
    return args


def main() -> int:
    args = parse_arguments()
    seeds = iter(range(args.seed, args.seed + (args.queries - 1) // args.per_round + 1))
    report, stop = Report(), Event()
    with ExitStack() as stack:
        clusters = [stack.enter_context(start_cluster(DATANODES)) for _ in range(args.jobs)]
        pool = stack.enter_context(ThreadPoolExecutor(args.jobs))
        stack.callback(stop.set)
        for job in [pool.submit(run_rounds, c, seeds, args, report, stop) for c in clusters]:
            job.result()
    return 0 if report.conclude(whole_run=args.only is None) else 1


if __name__ == "__main__":
    sys.exit(main())
