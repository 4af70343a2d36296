"""The join that moves both sides, with keys that are not one integer."""

from contextlib import ExitStack

from engines import DistJoin, Engine
from joins import LARGE, MEDIUM, SCATTERED
from options import DATANODES
from timing import race

# name: columns, and their values for the number {n}
KEYS = {
    "text": ("k text", "'customer-' || {n}"),
    "uuid": ("k uuid", "md5(({n})::text)::uuid"),
    "two_columns": ("k int, k2 int", "{n} / 1000, {n} % 1000"),
}
SIDES = {"a": (f"(i * 7919 % {MEDIUM})", MEDIUM), "b": (f"({SCATTERED})", LARGE)}


def query(name: str, columns: str) -> str:
    keys = ", ".join(column.split()[0] for column in columns.split(","))
    return f"""SELECT count(*), sum(x.seqnum), sum(y.seqnum)
               FROM a_{name} x JOIN b_{name} y USING ({keys})"""


def main() -> None:
    print(f"Joins of {MEDIUM:,} with {LARGE:,} rows, on {DATANODES} datanodes")
    with ExitStack() as stack:
        engines = [stack.enter_context(kind.start()) for kind in (Engine, DistJoin)]
        for engine in engines:
            for name, (columns, values) in KEYS.items():
                for side, (number, rows) in SIDES.items():
                    row = f"i, {values.format(n=number)}"
                    engine.fill_table(f"{side}_{name}", f"seqnum int, {columns}", row, rows)
            engine.analyze()
        race(engines, {name: query(name, columns) for name, (columns, _) in KEYS.items()})


if __name__ == "__main__":
    main()
