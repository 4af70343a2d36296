"""pgbench's built-in scripts, with several clients and no retries."""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from engines import DistJoin, Engine
from options import DATANODES, ROUNDS, positive, scaled

CLIENTS = 4
BRANCHES = scaled(4)  # pgbench's scale: each has 100,000 accounts
SECONDS = positive("DURATION", int, "5")
SCRIPTS = ("select-only", "simple-update", "tpcb-like")
MODES = ("simple", "prepared")
KEYS = {"accounts": "aid", "history": "aid", "tellers": "tid", "branches": "bid"}
IMBALANCE = """SELECT (SELECT sum(abalance) FROM pgbench_accounts)
                    - (SELECT sum(delta) FROM pgbench_history)"""


def pgbench(engine: Engine, *arguments: str) -> str:
    cluster = engine.cluster
    command = [str(cluster.directory / "bin/pgbench"), *arguments, cluster.coordinator.conninfo]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"pgbench failed on {engine.name}:\n{result.stderr}")
    return result.stdout


def load(engine: Engine) -> None:
    pgbench(engine, "--initialize", f"--scale={BRANCHES}")
    if isinstance(engine, DistJoin):
        for name, key in KEYS.items():
            engine.sql(f"SELECT dist_join.distribute('pgbench_{name}', '{key}')")
    engine.analyze()


def measure(engine: Engine, script: str, mode: str) -> tuple[float, int]:
    """Transactions a second, and how many failed."""
    load_options = (f"--client={CLIENTS}", "--jobs=2", f"--time={SECONDS}", "--no-vacuum")
    output = pgbench(engine, f"--builtin={script}", f"--protocol={mode}", *load_options)
    (rate,) = re.findall(r"tps = ([\d.]+)", output)
    (failed,) = re.findall(r"number of failed transactions: (\d+)", output)
    return float(rate), int(failed)


def compare(engines: Sequence[Engine], script: str, mode: str) -> float:
    """Prints a line, and returns the second engine's speed against the first."""
    rates: dict[Engine, list[float]] = {engine: [] for engine in engines}
    failures: Counter[Engine] = Counter()
    for _ in range(ROUNDS):
        for engine in engines:
            rate, failed = measure(engine, script, mode)
            rates[engine].append(rate)
            failures[engine] += failed
    medians = [statistics.median(rates[engine]) for engine in engines]
    cells = "".join(f"{rate:12.0f}{failures[e]:8}" for e, rate in zip(engines, medians))
    ratio = medians[1] / medians[0]
    print(f"{f'{script}, {mode}':24}{cells}{ratio:8.2f}x")
    return ratio


def main() -> None:
    print(
        f"pgbench at scale {BRANCHES} on {DATANODES} datanodes, {CLIENTS} clients for {SECONDS} s: "
        "median transactions a second"
    )
    with ExitStack() as stack:
        engines = [stack.enter_context(kind.start()) for kind in (Engine, DistJoin)]
        for engine in engines:
            load(engine)
        print(f"{'':24}" + "".join(f"{e.name:>12}{'failed':>8}" for e in engines) + f"{'ratio':>9}")
        ratios = [compare(engines, script, mode) for script in SCRIPTS for mode in MODES]
        for engine in engines:
            if engine.sql(IMBALANCE) != [(0,)]:
                sys.exit(f"the accounts of {engine.name} do not add up to their history")
    print("The accounts add up. Speed of dist_join, as a geometric mean:")
    print(f"  {statistics.geometric_mean(ratios):.2f}x single")


if __name__ == "__main__":
    main()
