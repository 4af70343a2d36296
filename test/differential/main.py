"""Compares the answers to random queries on distributed tables with those on plain tables.

A round is a schema and its queries, all made from one seed. A run is the rounds of
consecutive seeds. With --writes, --sessions or --keys the statements also change the tables.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from random import randrange
from threading import Event

import psycopg2

from cluster import Cluster, start_cluster
from placement import WriteReport
from references import Reference, ReferenceRound
from report import Report
from rounds import Round
from sessions import SessionRound
from settings import OBSERVERS
from topics import Race, TopicReport
from write_rounds import WriteRound

DATANODES = 3


def read_round(
    cluster: Cluster, seed: int, size: int, args: argparse.Namespace, report: Report, stop: Event
) -> None:
    with closing(Round(cluster, seed, args.observed, args.vectors, report)) as round_:
        for number in range(size) if args.only is None else [args.only]:
            if stop.is_set() or round_.lost_a_node:
                return
            round_.check(number, args.every_mode, verbose=args.only is not None)


def write_round(
    cluster: Cluster,
    seed: int,
    size: int,
    args: argparse.Namespace,
    report: TopicReport,
    stop: Event,
) -> None:
    """Its parts are episodes or schedules. Each starts from what the earlier ones have left."""
    flags = [
        f"--{name}"
        for name in ("writes", "sessions", "keys", "control", "observed", "vectors")
        if vars(args)[name]
    ]
    round_: WriteRound | SessionRound | ReferenceRound
    if isinstance(report, WriteReport):
        round_ = WriteRound(cluster, seed, args.control, report)
    elif args.keys:
        round_ = ReferenceRound(cluster, seed, report)
    else:
        round_ = SessionRound(cluster, seed, args.control, report)
    with closing(round_):
        for number in count() if args.only is None else range(args.only + 1):
            if stop.is_set() or (args.only is None and size <= 0):
                return
            options = " ".join([*flags, f"--seed {seed} --only {number}"])
            again = f'to repeat: make differential OPTIONS="{options}"'
            try:
                length, problem = round_.check(number)
            except psycopg2.Error as error:  # such as a lost node, after which all would fail
                report.fail(f"{error.pgcode} {error}", "\n".join([*round_.transcript, again]))
                return
            size -= length
            if number == args.only:
                print(*(f"{line};" for line in round_.describe()), "", *round_.transcript, sep="\n")
            if problem and args.only in (None, number):
                report.fail(problem, "\n".join([*round_.transcript, again]))


def run_rounds(
    cluster: Cluster, seeds: Iterator[int], args: argparse.Namespace, report: Report, stop: Event
) -> None:
    for seed in seeds:
        size = min(args.queries - (seed - args.seed) * args.per_round, args.per_round)
        if isinstance(report, TopicReport):
            write_round(cluster, seed, size, args, report, stop)
        else:
            read_round(cluster, seed, size, args, report, stop)
        if stop.is_set():
            return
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
    parser.add_argument("--vectors", action="store_true", help="force vector nodes in every mode")
    parser.add_argument(
        "--only",
        type=int,
        metavar="N",
        help="show the seed's Nth query with its plans, or its Nth episode or schedule",
    )
    writing = parser.add_mutually_exclusive_group()
    writing.add_argument("--writes", action="store_true", help="change the tables too")
    writing.add_argument("--sessions", action="store_true", help="interleave two sessions")
    writing.add_argument("--keys", action="store_true", help="write tables with foreign keys")
    parser.add_argument(
        "--control", action="store_true", help="test the test: plain tables on both sides"
    )
    args = parser.parse_args()
    if args.control and not (args.writes or args.sessions):
        parser.error("--control needs --writes or --sessions")
    if args.every_mode and (args.writes or args.sessions or args.keys):
        parser.error("--every-mode is for queries alone")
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
        settings = dict(OBSERVERS if args.observed else {})
        if args.vectors:
            settings["dist_join.force_vector"] = "on"
        clusters = [
            stack.enter_context(start_cluster(DATANODES, settings=settings))
            for _ in range(args.jobs)
        ]
        if args.writes:
            report = WriteReport(clusters[0].major_version(), args.control)
        elif args.sessions or args.keys:
            report = TopicReport(Reference if args.keys else Race, clusters[0].major_version())
        pool = stack.enter_context(ThreadPoolExecutor(args.jobs))
        stack.callback(stop.set)
        for job in [pool.submit(run_rounds, c, seeds, args, report, stop) for c in clusters]:
            job.result()
    return 0 if report.conclude(whole_run=args.only is None) else 1


if __name__ == "__main__":
    sys.exit(main())
