"""The queries of a folder that the user names, such as TPC-H's or TPC-DS's, against one server."""

import re
import statistics
import sys
from collections import Counter
from contextlib import ExitStack

from psycopg2.errors import QueryCanceled

from cluster import Row, Session
from engines import DistJoin, Engine
from folder import Folder
from options import ROUNDS, positive
from timing import timed

TIMEOUT = positive("TIMEOUT", int, "15")


def measure(sessions: list[Session], query: str) -> list[tuple[float, list[Row]] | None]:
    """For each, the median seconds after a warm-up and the answer; None if it timed out."""
    runs: dict[Session, list[tuple[float, list[Row]]]] = {session: [] for session in sessions}
    for _ in range(1 + ROUNDS):
        for session in list(runs):
            try:
                runs[session].append(timed(session, query))
            except QueryCanceled:
                del runs[session]
    return [
        (statistics.median(s for s, _ in runs[session][1:]), runs[session][0][1])
        if session in runs
        else None
        for session in sessions
    ]


def verdict(query: str, expected: list[Row], got: list[Row]) -> str:
    if Counter(expected) == Counter(got):
        return ""
    may_tie = re.search(r"\blimit \d+\W*$", query, re.I) and len(expected) == len(got)
    return "other rows, which may tie at the LIMIT" if may_tie else "WRONG"


def main() -> None:
    folder = Folder()
    speeds, verdicts = {}, []
    with ExitStack() as stack:
        engines = [stack.enter_context(kind.start()) for kind in (Engine, DistJoin)]
        for engine in engines:
            folder.load(engine)
        sessions = [engine.session_with(f"statement_timeout = '{TIMEOUT}s'") for engine in engines]

        print(f"{'median ms':20}" + "".join(f"{engine.name:>12}" for engine in engines))
        for name, query in folder.queries.items():
            single, ours = results = measure(sessions, query)
            if single and ours:
                speeds[name] = single[0] / ours[0]
            verdicts.append(verdict(query, single[1], ours[1]) if single and ours else "")
            cells = (f"{1000 * r[0]:12.1f}" if r else f"{'timeout':>12}" for r in results)
            print(f"{name:20}{''.join(cells)}  {verdicts[-1]}")

    if speeds:
        worst = min(speeds, key=speeds.__getitem__)
        print(f"Speed of dist_join on the {len(speeds)} that both finish, as a geometric mean:")
        print(f"  {statistics.geometric_mean(speeds.values()):.2f}x single")
        print(f"  {speeds[worst]:.2f}x on the worst, {worst}")
    sys.exit("WRONG" in verdicts)


if __name__ == "__main__":
    main()
