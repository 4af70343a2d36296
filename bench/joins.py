"""Two-table joins, most of them off the distribution key, on each engine."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from chart import draw_chart
from engines import DistJoin, Engine, Fdw
from options import DATANODES, scaled
from timing import race

CHART = Path("results/joins.svg")

SMALL, MEDIUM, LARGE = 10_000, scaled(1_000_000), scaled(3_000_000)
SCATTERED = f"(hashint8(i) & 2147483647) % {MEDIUM}"
NARROW = "seqnum int, rd1 int"

# name: columns, the values of row i, rows
TABLES = {
    "a": (NARROW, f"i, i * 7919 % {MEDIUM}", MEDIUM),
    "b": (NARROW, f"i, {SCATTERED}", LARGE),
    "small": (NARROW, f"i, {SCATTERED}", SMALL),
    "skewed": (NARROW, f"i, CASE WHEN i % 2 = 0 THEN 7 ELSE {SCATTERED} END", LARGE),
    "wide": (
        f"{NARROW}, note text, price numeric(12,2)",
        f"i, {SCATTERED}, repeat(md5(i::text), 4), i / 7.0",
        MEDIUM,
    ),
}

TOTALS = "SELECT count(*), sum(x.rd1), sum(y.seqnum) FROM"
QUERIES = {
    "colocated": f"{TOTALS} a x JOIN b y ON x.seqnum = y.seqnum",
    "inner_move_one": f"{TOTALS} a x JOIN b y ON x.seqnum = y.rd1",
    "inner_move_both": f"{TOTALS} a x JOIN b y ON x.rd1 = y.rd1",
    "inner_small_big": f"{TOTALS} small x JOIN b y ON x.rd1 = y.rd1",
    "inner_selective": f"""{TOTALS} a x JOIN b y ON x.seqnum = y.rd1
                           WHERE x.rd1 % 3 = 0 AND x.seqnum % 2 = 0""",
    "inner_wide_rows": """SELECT count(*), max(y.note), sum(y.price)
                          FROM a x JOIN wide y ON x.seqnum = y.rd1""",
    "inner_skewed": f"{TOTALS} a x JOIN skewed y ON x.seqnum = y.rd1",
    "left_move_one": f"{TOTALS} a x LEFT JOIN b y ON x.seqnum = y.rd1",
    "left_move_both": f"{TOTALS} a x LEFT JOIN b y ON x.rd1 = y.rd1",
    "full_move_both": f"{TOTALS} a x FULL JOIN b y ON x.rd1 = y.rd1",
    "anti": "SELECT count(*) FROM b y WHERE NOT EXISTS (SELECT FROM small x WHERE x.rd1 = y.rd1)",
    "tiny_latency": f"{TOTALS} small x JOIN small y ON x.rd1 = y.rd1",
}


def load(engine: Engine, names: Iterable[str] = TABLES) -> None:
    for name in names:
        engine.fill_table(name, *TABLES[name])
    engine.analyze()


def main() -> None:
    print(f"Joins of {MEDIUM:,} with {LARGE:,} rows, on {DATANODES} datanodes")
    with ExitStack() as stack:
        engines = [stack.enter_context(kind.start()) for kind in (Engine, Fdw, DistJoin)]
        for engine in engines:
            load(engine)
        times = race(engines, QUERIES)

    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(draw_chart(times))
    print(f"The chart is in {CHART}.")


if __name__ == "__main__":
    main()
