"""Tables and joins that are large enough for run-time filters, skew streams and restarts.

The thresholds are in src/common/fragment.h, src/planner/paths/skew.c and
src/planner/paths/fallback.c.
"""

from __future__ import annotations

from random import Random

import kinds as k
from cluster import Session, run
from kinds import Kind
from queries import Queries, Query, Relation, Source, select
from terms import Expr, Feature

SIZES = {"mid": 12_000, "big": 36_000}
PRIME = 36_007

# Makes a key of the number {n}. Where equal keys can be written differently, they are.
KEYS: list[tuple[Kind, str]] = [
    (k.INT, "({n})::int4"),
    (k.INT, "({n})::int8"),
    (k.NUMERIC, "round({n}, i % 3)"),
    (k.TEXT, "'k' || {n}"),
    (k.NOCASE, "(substr('nN', 1 + i % 2, 1) || {n}) COLLATE public.nocase"),
    (k.CITEXT, "(substr('nN', 1 + i % 2, 1) || {n})::ext.citext"),
    (k.INT, "({n})::int8 * 1000003"),
    (k.CHAR, "('k' || {n})::char(9)"),
    (k.UUID, "md5(({n})::text)::uuid"),
    (k.DATE, "date '2024-02-01' + {n}"),
]
# "ref" is unique, so that no join on it has more rows than its larger side.
NUMBERS = {
    "ref": "(i * {step} % {prime})",
    "hot": "(CASE WHEN i % 5 < 3 THEN 7 ELSE i END)",
    "sparse": "(CASE WHEN i % 5 > 2 THEN i END)",
}

FEW = ("{id} < 300", "{a} = 4")
# For the two sides of a join.
FILTERS = (
    (("", "{a} <> 5"), FEW),  # a small hash table filters the other side
    (("", "{a} <> 5"), ("",)),  # both sides move, so skew matters
    (("{id} * 0 = 0",), ("",)),  # taken to pass one row in two hundred, and so broadcast
)


def load(rng: Random, placed: Session, plain: Session, kinds: set[Kind]) -> list[Relation]:
    kind, key = rng.choice([(kind, key) for kind, key in KEYS if kind in kinds])
    relations = []
    for (name, rows), step in zip(SIZES.items(), (7, 11)):
        keys = ", ".join(
            f"{key.format(n=number.format(step=step, prime=PRIME))} AS {column}"
            for column, number in NUMBERS.items()
        )
        create = f"""CREATE TABLE {name} AS SELECT i AS id, i % 23 - 3 AS a, {keys}
                     FROM generate_series(0, {rows - 1}) i;"""
        distribution = "ref" if name == "mid" and rng.random() < 0.4 else "id"
        run(plain, f"{create} ANALYZE {name}")
        run(placed, f"{create} SELECT dist_join.distribute('{name}', '{distribution}')")
        run(placed, f"ANALYZE {name}")
        columns = [Expr(c, k.INT, is_stored=True) for c in ("id", "a")]
        columns += [Expr(c, kind, is_stored=True) for c in NUMBERS]
        fields = [(column.sql, column.kind) for column in columns]
        relations.append(Relation(name, columns, rows, k.row_kind(name, fields)))
    return relations


class LargeQueries(Queries):
    """Its relations are those of load()."""

    def side(self, relation: Relation, filters: tuple[str, ...]) -> Source:
        source = self.scan(relation)
        if not (where := self.rng.choice(filters)):
            return source
        id_, a = (column.sql for column in source.columns[:2])
        query = select(source.columns, source, f" WHERE {where.format(id=id_, a=a)}")
        return self.subquery(query.keeping_rows())

    def large_join(self, left: Source, right: Source) -> Source:
        """A key of the left side against the unique one of the right."""
        on = f"{self.rng.choice(left.columns[2:5]).sql} = {right.columns[2].sql}"
        if self.chance(0.1):
            on += f" AND {left.columns[1].sql} <> {right.columns[1].sql}"
        how = self.rng.choice(("JOIN",) * 4 + ("LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
        sql = f"({left.sql} {how} {right.sql} ON {on})"
        return Source(sql, left.columns + right.columns, left.rows + right.rows)

    def statement(self) -> Query:
        mid, big = self.relations
        left_filters, right_filters = self.rng.choice(FILTERS)
        left = self.side(big, left_filters)
        right = self.side(self.rng.choice((mid, big)), right_filters)
        where = ""
        if self.chance(0.2):
            source, on = left, f"{self.rng.choice(left.columns[2:]).sql} = {right.columns[2].sql}"
            negation = self.rng.choice(("", "NOT "))
            where = f" WHERE {negation}EXISTS (SELECT FROM {right.sql} WHERE {on})"
        else:
            source = self.large_join(left, right)
        if self.chance(0.15):
            source = self.large_join(source, self.side(mid, ("", *FEW)))
        self.note(Feature.LARGE, source.sql)
        return self.summary(source, where)

    def summary(self, source: Source, where: str) -> Query:
        """Few rows, which still depend on every row of the join."""
        ids = source.columns[::5]  # of each table
        if self.chance(0.15):
            return select(source.columns, source, f"{where or ' WHERE true'} AND {self.rare(ids)}")
        totals = [Expr("count(*)", k.INT), *(Expr(f"sum({x.sql})::int8", k.INT) for x in ids)]
        totals.append(self.aggregate(source.columns))
        if self.chance(0.4):
            return select(totals, source, where)
        # Grouping counts on where the join has left the rows.
        key = self.rng.choice(source.columns)
        groups = self.subquery(select([key, *totals], source, f"{where} GROUP BY 1"))
        _, size, first, *_, last = (x.sql for x in groups.columns)
        sums = ("count(*)", f"sum({size} * {size})", f"sum({first} % 1009)", f"count({last})")
        return select([Expr(total, k.NUMERIC) for total in sums], groups)

    def rare(self, ids: list[Expr]) -> str:
        return f"({' + '.join(f'coalesce({x.sql}, 0)' for x in ids)}) % 97 < 1"
