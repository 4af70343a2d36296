"""Times the same queries on several engines in turn, and compares the answers."""

from __future__ import annotations

import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from cluster import Row, Session, run
from engines import Engine
from options import ROUNDS

Timer = Callable[[Session, str], tuple[float, list[Row]]]


def timed(session: Session, query: str) -> tuple[float, list[Row]]:
    started = time.perf_counter()
    rows = run(session, query)
    return time.perf_counter() - started, rows


def time_query(
    sessions: Mapping[str, Session], query: str, timer: Timer = timed
) -> dict[str, float]:
    """Median seconds for each engine, after one warm-up. Exits if the answers differ."""
    times: dict[str, list[float]] = {name: [] for name in sessions}
    expected = None
    for _ in range(1 + ROUNDS):
        for name, session in sessions.items():
            seconds, rows = timer(session, query)
            times[name].append(seconds)
            if expected is None:
                expected = Counter(rows)
            elif Counter(rows) != expected:
                sys.exit(f"{name} gave another answer to: {query}")
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def race(
    engines: Sequence[Engine], queries: Mapping[str, str], timer: Timer = timed
) -> dict[str, dict[str, float]]:
    """Prints and returns every time, then the last engine's speed against the others."""
    sessions = {engine.name: engine.connect() for engine in engines}
    print(f"{'median ms':20}" + "".join(f"{name:>12}" for name in sessions))
    results = []
    for label, query in queries.items():
        results.append(time_query(sessions, query, timer))
        print(f"{label:20}" + "".join(f"{1000 * s:12.1f}" for s in results[-1].values()))

    *others, subject = sessions
    print(f"All {len(queries)} answers agree. Speed of {subject}, as a geometric mean:")
    for other in others:
        ratio = statistics.geometric_mean(times[other] / times[subject] for times in results)
        print(f"  {ratio:.2f}x {other}")
    return dict(zip(queries, results))


def plan_of(session: Session, query: str, options: str = "COSTS OFF") -> str:
    return "\n".join(line for (line,) in run(session, f"EXPLAIN ({options}) {query}"))
