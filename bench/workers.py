"""What parallel workers add on one datanode, for one query of a folder that the user names."""

import os
import sys

from engines import DistJoin
from folder import Folder
from timing import plan_of, time_query

WORKERS = (0, 2)


def main() -> None:
    folder = Folder()
    name = os.environ.get("QUERY") or next(iter(folder.queries))
    if name not in folder.queries:
        sys.exit(f"{folder.path} has no queries/{name}.sql")
    query = folder.queries[name]

    with DistJoin.start(1) as engine:
        folder.load(engine)
        sessions = {
            f"{count} workers": engine.session_with(f"max_parallel_workers_per_gather = {count}")
            for count in WORKERS
        }
        times = time_query(sessions, query)
        plan = plan_of(list(sessions.values())[-1], query)

    for label, seconds in times.items():
        print(f"{name} with {label}: {1000 * seconds:.0f} ms")
    alone, helped = times.values()
    print(f"{alone / helped:.2f}x the speed. Its plan:\n{plan}")


if __name__ == "__main__":
    main()
