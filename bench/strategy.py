"""How close the planner's choice of movement comes to the better one."""

from engines import DistJoin, Engine
from joins import NARROW
from options import scaled
from timing import plan_of, time_query

ROWS = scaled(1_000_000)
RATIOS = (1, 3, 10, 30, 100, 1000)
FORCED = {
    "broadcast": "dist_join.enable_redistribute = off",
    "redistribute": "dist_join.enable_broadcast = off",
}
# name: what is computed, and the column of the large table to join on
SHAPES = {
    "narrow": ("count(*), sum(x.seqnum), sum(y.seqnum)", "ref{}"),
    "wide": ("count(*), max(x.note), max(y.note)", "ref{}"),
    "sparse": ("count(*), sum(x.seqnum), sum(y.seqnum)", "ref1"),
}


def load(engine: Engine) -> None:
    """By refN, every row of the large table matches one row of partN; by ref1, one in N does."""
    columns = f"{NARROW}, note text"
    note = "repeat(md5(i::text), 4)"
    for ratio in RATIOS:
        engine.fill_table(f"part{ratio}", columns, f"i, {ROWS} - i, {note}", ROWS // ratio)
    keys = ", ".join(f"{ROWS} - 1 - (hashint8(i) & 2147483647) % {ROWS // r}" for r in RATIOS)
    references = ", ".join(f"ref{ratio} int" for ratio in RATIOS)
    engine.fill_table("large", f"seqnum int, {references}, note text", f"i, {keys}, {note}", ROWS)
    engine.analyze()


def compare(engine: Engine) -> float:
    """Prints the grid, and returns the worst ratio of the chosen time to the best."""
    planner = engine.connect()
    sessions = {name: engine.session_with(off) for name, off in FORCED.items()}
    print(f"{'median ms':14}{'broadcast':>14}{'redistribute':>14}  chosen")
    worst = 1.0
    for shape, (totals, key) in SHAPES.items():
        for ratio in RATIOS:
            join = f"part{ratio} x JOIN large y ON x.rd1 = y.{key.format(ratio)}"
            query = f"SELECT {totals} FROM {join}"
            chosen = "broadcast" if "BROADCAST" in plan_of(planner, query) else "redistribute"
            times = time_query(sessions, query)
            excess = times[chosen] / min(times.values())
            worst = max(worst, excess)
            cells = "".join(f"{1000 * seconds:14.1f}" for seconds in times.values())
            print(f"{shape:7}1:{ratio:<5}{cells}  {chosen}, {excess:.2f}x the best")
    return worst


def main() -> None:
    for datanodes in (4, 12):
        print(f"Joins of {ROWS:,} rows with fewer, off both keys, on {datanodes} datanodes")
        with DistJoin.start(datanodes) as engine:
            load(engine)
            print(f"The planner's choice takes at most {compare(engine):.2f}x the best time.\n")


if __name__ == "__main__":
    main()
