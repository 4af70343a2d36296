"""Compares the answers to random queries on distributed tables with those on plain tables.

A round is a schema and its queries, all made from one seed. A run is the rounds of
consecutive seeds.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import randrange
from threading import Event

from cluster import Cluster, start_cluster
from report import Report
from rounds import Round
from settings import OBSERVERS

DATANODES = 3


def run_rounds(
    cluster: Cluster, seeds: Iterator[int], args: argparse.Namespace, report: Report, stop: Event
) -> None:
    for seed in seeds:
        left = args.queries - (seed - args.seed) * args.per_round
        numbers = range(min(left, args.per_round)) if args.only is None else [args.only]
        with closing(Round(cluster, seed, args.observed, report)) as round_:
            for number in numbers:
                if stop.is_set():
                    return
                round_.check(number, args.every_mode, verbose=args.only is not None)
                if round_.lost_a_node:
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
        "--observed",
        action="store_true",
        help="load auto_explain and pg_stat_statements everywhere",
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
        settings = OBSERVERS if args.observed else {}
        clusters = [
            stack.enter_context(start_cluster(DATANODES, settings=settings))
            for _ in range(args.jobs)
        ]
        pool = stack.enter_context(ThreadPoolExecutor(args.jobs))
        stack.callback(stop.set)
        for job in [pool.submit(run_rounds, c, seeds, args, report, stop) for c in clusters]:
            job.result()
    return 0 if report.conclude(whole_run=args.only is None) else 1


if __name__ == "__main__":
    sys.exit(main())
