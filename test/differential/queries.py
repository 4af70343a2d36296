"""Random queries that have exactly one right answer.

Whatever depends on the order of rows (LIMIT, DISTINCT ON, row_number) sorts on every output
column, so that rows that tie are interchangeable.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random

import hazards
from expressions import Expressions
from kinds import INT, Kind, row_kind
from schema import Table
from terms import Expr, Feature, Scope

MAX_ROWS = 3000  # that a join is expected to make
MAX_RESCANS = 30  # of a subquery that may have to run once for each outer row


@dataclass(frozen=True)
class Source:
    """Something that can follow FROM."""

    sql: str
    columns: list[Expr]  # all of them, in order
    rows: float
    has_hazard: bool = False  # then `columns` also has expressions


@dataclass(frozen=True)
class Query:
    """A SELECT whose output columns are named x0, x1 and so on."""

    sql: str
    outputs: list[Expr]
    rows: float
    sorted_on: int = 0  # this many leading columns
    keeps_rows: bool = False  # it never chooses among equal values

    def keeping_rows(self) -> Query:
        return replace(self, keeps_rows=True)


@dataclass(frozen=True)
class Relation:
    """A table, view or CTE."""

    name: str
    columns: list[Expr]
    rows: float
    row: Kind | None = None
    can_sample: bool = False
    hazard: str = ""  # a template for its first column, safe on the rows that it returns

    @staticmethod
    def of_table(table: Table) -> Relation:
        def spread(values: list[str | None]) -> float:
            matches = sum(values.count(value) ** 2 for value in set(values) if value is not None)
            return max(1, len(values) ** 2 / max(1, matches))

        columns = [
            Expr(c.name, c.kind, spread(c.values), is_key=c is table.key, is_stored=True)
            for c in table.columns
        ]
        row = row_kind(table.name, [(c.name, c.kind) for c in table.columns], table.row_text)
        # TABLESAMPLE is refused if the datanodes are not known to have the table's types.
        has_own_types = any(re.search(r"\.|moderate", c.definition) for c in table.columns)
        can_sample = not (table.placement == "by hand" and has_own_types)
        return Relation(table.name, columns, table.rows, row, can_sample)

    @staticmethod
    def of_query(name: str, query: Query, row_type: str = "record") -> Relation:
        columns = [
            replace(x, sql=f"x{i}", is_stored=x.is_stored and query.keeps_rows)
            for i, x in enumerate(query.outputs)
        ]
        row = row_kind(row_type, [(x.sql, x.kind) for x in columns])
        return Relation(name, columns, query.rows, row)


def select(outputs: Scope, source: Source, tail: str = "", head: str = "") -> Query:
    targets = ", ".join(f"{output.sql} AS x{i}" for i, output in enumerate(outputs))
    return Query(f"SELECT {head}{targets} FROM {source.sql}{tail}", list(outputs), source.rows)


class Queries(Expressions):
    """`depth` is the number of levels of subqueries that a part may still have."""

    def __init__(
        self,
        rng: Random,
        version: int,
        relations: Sequence[Relation],
        with_parameters: bool = False,
    ) -> None:
        super().__init__(rng, version, with_parameters)
        self.relations = list(relations)
        self.aliases = count(1)

    def scan(self, relation: Relation) -> Source:
        alias = f"r{next(self.aliases)}"
        whole = None
        if relation.row:
            spread = max(x.spread for x in relation.columns)
            is_stored = all(x.is_printable for x in relation.columns)
            whole = Expr(alias, relation.row, spread, is_stored=is_stored)
        columns = [replace(x, sql=f"{alias}.{x.sql}", whole=whole) for x in relation.columns]
        if relation.hazard:
            value = self.note(Feature.GUARDS, relation.hazard.format(columns[0].sql))
            columns += [Expr(value, INT, 2)] * 2
        sql = f"{relation.name} {alias}"
        if relation.can_sample and self.wants(Feature.SAMPLES, 0.5):
            method = self.rng.choice(("BERNOULLI", "SYSTEM"))
            percent = self.rng.choice((0, 100))
            sql = self.note(Feature.SAMPLES, f"{sql} TABLESAMPLE {method} ({percent})")
        return Source(sql, columns, relation.rows, bool(relation.hazard))

    def table(self) -> Source:
        relation = self.rng.choice(self.relations)
        if relation.rows < 2:  # wanted, but they make most answers empty
            relation = self.rng.choice(self.relations)
        return self.scan(relation)

    def fence(self) -> tuple[Query, str] | None:
        """A query, and a hazard that is safe once the query has dropped some rows."""
        source = self.joins(self.rng.choice((1, 1, 2)), 0)
        if not (risk := hazards.hazard(self, source.columns)):
            return None
        query = select([risk.column, *self.scalars(source, 2)], source, f" WHERE {risk.guard}")
        return query, risk.template

    def aliased(self, join: Source) -> Source:
        relation = Relation.of_query(join.sql, select(join.columns, join).keeping_rows())
        source = self.scan(relation)
        return replace(source, sql=f"{source.sql}({', '.join(x.sql for x in relation.columns)})")

    def subquery(self, query: Query, prefix: str = "") -> Source:
        return self.scan(Relation.of_query(f"{prefix}({query.sql})", query))

    def values(self) -> Source:
        kinds = [INT, self.rng.choice(self.rng.choice(self.relations).columns).kind]
        rows = [", ".join(map(self.constant, kinds)) for _ in range(self.rng.randint(1, 5))]
        sql = f"(VALUES ({'), ('.join(rows)}))"
        columns = [Expr(f"column{i}", kind) for i, kind in enumerate(kinds, 1)]
        return self.scan(Relation(sql, columns, len(rows)))

    def function(self) -> Source:
        call = self.rng.choice(("generate_series(-2, 12)", "unnest(ARRAY[1, 1, NULL, 4, 7])"))
        if self.version >= 17 and self.wants(Feature.JSON, 0.7):
            table = "JSON_TABLE('[1, 1, null, 4, 7]', '$[*]' COLUMNS (n int4 PATH '$'))"
            call = self.note(Feature.JSON, table)
        source = self.scan(Relation(call, [Expr("n", INT, 10)], 15))
        return replace(source, sql=source.sql + "(n)")

    def item(self, depth: int) -> Source:
        if depth > 0 and self.wants(Feature.GUARDS, 0.25) and (fence := self.fence()):
            query, hazard = fence
            relation = Relation.of_query(f"({query.sql} OFFSET 0)", query)
            return self.scan(replace(relation, hazard=hazard))
        form = self.rng.random()
        if form < 0.04:
            return self.values()
        if form < 0.07:
            return self.function()
        if form < 0.27 and depth > 0:
            return self.subquery(self.query(depth - 1))
        return self.table()

    def join(self, left: Source, right: Source) -> Source:
        how = self.rng.choice(("JOIN",) * 4 + ("LEFT JOIN",) * 3 + ("RIGHT JOIN", "FULL JOIN"))
        columns = left.columns + right.columns
        x, y = self.pair(left.columns, right.columns)
        rows = left.rows * right.rows

        if how == "FULL JOIN" or self.chance(0.9):
            on = f"{x.sql} = {y.sql}"
            rows /= max(x.spread, y.spread) if min(x.spread, y.spread) > 3 else x.spread**0.5
        elif self.chance(0.6):
            on = self.inequality(x.sql, y.sql, x.kind)
        else:
            on = f"({x.sql} = {y.sql} OR {self.condition(columns)})"

        if self.chance(0.15):
            x, y = self.pair(left.columns, right.columns)
            on += f" AND {x.sql} = {y.sql}"
        if self.chance(0.2):
            on += f" AND {self.condition(columns)}"
        rows = max(rows, left.rows, right.rows)
        has_hazard = left.has_hazard or right.has_hazard
        joined = Source(f"({left.sql} {how} {right.sql} ON {on})", columns, rows, has_hazard)
        return self.aliased(joined) if not has_hazard and self.wants(Feature.ROWS, 0.2) else joined

    def lateral(self, left: Source) -> Source:
        inner = self.table()
        x, y = self.pair(left.columns, inner.columns)
        query = select([self.scalar(inner.columns)], inner, f" WHERE {y.sql} = {x.sql}")
        right = self.subquery(self.ordered(query, limited=True), "LATERAL ")
        sql = f"({left.sql} LEFT JOIN {right.sql} ON true)"
        return Source(sql, left.columns + right.columns, 5 * left.rows, left.has_hazard)

    def joins(self, items: int, depth: int) -> Source:
        if items == 1:
            return self.item(depth)
        on_right = self.rng.randint(1, items - 1) if self.chance(0.3) else 1
        left = self.joins(items - on_right, depth)
        if left.rows <= MAX_RESCANS and self.chance(0.03):
            return self.lateral(left)
        for _ in range(5):
            joined = self.join(left, self.joins(on_right, depth))
            if joined.rows <= MAX_ROWS:
                return joined
        return left

    def scalar_subquery(self, outer: Source) -> Expr:
        inner = self.joins(self.rng.choice((1, 1, 2)), 0)
        where = ""
        if outer.rows <= MAX_RESCANS and self.chance(0.7):
            x, y = self.pair(outer.columns, inner.columns)
            where = f" WHERE {y.sql} = {x.sql}"
        if self.version >= 16 and self.wants(Feature.JSON, 0.3):
            array = f"JSON_ARRAY({select([self.column(inner.columns)], inner, where).sql})"
            return Expr(self.note(Feature.JSON, f"json_array_length({array}::json)"), INT)
        value = self.aggregate(inner.columns)
        return Expr(f"({select([value], inner, where).sql})", value.kind)

    def sublink(self, outer: Source, depth: int) -> str:
        negation = self.rng.choice(("", "NOT "))
        form = self.rng.random()
        if form < 0.25:
            value = self.scalar_subquery(outer)
            return self.inequality(self.of_kind(outer.columns, value.kind), value.sql, value.kind)

        inner = self.joins(self.rng.choice((1, 1, 2)), depth)
        x, y = self.pair(outer.columns, inner.columns)
        if form < 0.65:
            where = f"{y.sql} = {x.sql}"
            if outer.rows <= MAX_RESCANS and self.chance(0.2):
                where = self.inequality(y.sql, x.sql, x.kind)
            if self.chance(0.3):
                where += f" AND {self.condition(inner.columns + outer.columns)}"
            return f"{negation}EXISTS (SELECT FROM {inner.sql} WHERE {where})"

        pairs = [(x, y)]
        while len(pairs) < 3 and self.chance(0.3):
            pairs.append(self.pair(outer.columns, inner.columns))
        query = select([y for _, y in pairs], inner, self.where(inner, 0))
        return f"({', '.join(x.sql for x, _ in pairs)}) {negation}IN ({query.sql})"

    def where(self, source: Source, depth: int) -> str:
        terms = [self.condition(source.columns) for _ in range(self.rng.choice((0, 0, 0, 1, 1, 2)))]
        if depth > 0 and self.chance(0.25):
            sublink = self.sublink(source, depth - 1)
            if source.rows <= MAX_RESCANS and self.chance(0.15):
                sublink = f"({sublink} OR {self.condition(source.columns)})"
            terms.append(sublink)
        return " WHERE " + " AND ".join(terms) if terms else ""

    def scalars(self, source: Source, most: int) -> list[Expr]:
        return [self.scalar(source.columns) for _ in range(self.rng.randint(1, most))]

    def projection(self, source: Source, where: str, depth: int) -> Query:
        outputs = self.scalars(source, 4)
        if self.chance(0.08):
            outputs.append(Expr(self.constant(INT), INT, 1))
        if depth > 0 and self.chance(0.08):
            outputs.append(self.scalar_subquery(source))
        if self.chance(0.04):
            order = ", ".join(f"{i}{self.direction()}" for i in range(1, len(outputs) + 1))
            query = select(outputs, source, f"{where} ORDER BY {order}", "DISTINCT ON (1) ")
            return replace(query, sql=f"({query.sql})")
        if self.chance(0.2):
            return select(outputs, source, where, "DISTINCT ")
        return select(outputs, source, where).keeping_rows()

    def grouping(self, source: Source, where: str) -> Query:
        aggregates = [self.aggregate(source.columns) for _ in range(self.rng.randint(1, 3))]
        if self.chance(0.3):
            return replace(select(aggregates, source, where), rows=1)

        keys = self.scalars(source, 2)
        by = ", ".join(key.sql for key in keys)
        if has_sets := self.chance(0.15):
            aggregates.append(Expr(f"grouping({by})", INT, 1))
            by = self.rng.choice((f"ROLLUP ({by})", f"CUBE ({by})", f"GROUPING SETS ({by}, ())"))
        tail = f"{where} GROUP BY {by}"
        if self.chance(0.2):
            value = self.aggregate(source.columns)
            tail += f" HAVING {self.inequality(value.sql, self.constant(value.kind), value.kind)}"
        query = select(keys + aggregates, source, tail)
        if not has_sets:
            return query
        # Before 18, PostgreSQL itself may skip sorting on a key that WHERE made constant.
        return replace(query, sql=f"SELECT * FROM ({query.sql} OFFSET 0) sets")

    def window(self, source: Source, where: str) -> Query:
        outputs = self.scalars(source, 3)

        def over(order: Scope, frame: str = "") -> str:
            partition = f"PARTITION BY {outputs[0].sql} " if self.chance(0.75) else ""
            by = ", ".join(key.sql + self.direction() for key in order)
            return f" OVER ({partition}{'ORDER BY ' if order else ''}{by}{frame})"

        if self.chance(0.3):
            last = outputs[-1]
            call, kind = self.rng.choice((("row_number()", INT), (f"lag({last.sql})", last.kind)))
            return select([*outputs, Expr(call + over(outputs), kind)], source, where)

        calls = []
        for _ in range(self.rng.randint(1, 2)):
            order = self.scalars(source, 2)
            frame = self.rng.choice(("", " GROUPS 1 PRECEDING"))
            if self.chance(0.3):
                calls.append(Expr(self.rng.choice(("rank()", "dense_rank()")) + over(order), INT))
            else:
                clause = over(order, frame) if self.chance(0.5) else over([])
                calls.append(self.aggregate(source.columns, clause))
        return select(outputs + calls, source, where)

    def branch(self, kinds: Sequence[Kind], depth: int) -> Query:
        source = self.joins(self.rng.choice((1, 1, 2)), depth)
        outputs = [Expr(self.of_kind(source.columns, kind), kind) for kind in kinds]
        return select(outputs, source, self.where(source, depth))

    def set_operation(self, left: Query, depth: int) -> Query:
        right = self.branch([output.kind for output in left.outputs], depth)
        how = self.rng.choice(("UNION", "UNION", "INTERSECT", "EXCEPT"))
        how += self.rng.choice(("", " ALL"))
        outputs = [replace(output, spread=2) for output in left.outputs]
        return Query(f"({left.sql}) {how} ({right.sql})", outputs, left.rows + right.rows)

    def ordered(self, query: Query, limited: bool) -> Query:
        if query.sql.startswith("(SELECT DISTINCT ON"):
            query = select((inner := self.subquery(query)).columns, inner)
        keys = self.rng.randint(1, len(query.outputs))
        limit = ""
        if limited and self.chance(0.15):
            limit = f" FETCH FIRST {self.rng.randint(1, 5)} ROWS WITH TIES"
        elif limited:
            keys = len(query.outputs)
            limit = f" LIMIT {self.rng.choice((0, 1, 3, 3, 10, 10, 40))}"
            limit += self.rng.choice(("", "", " OFFSET 2"))
        by = ", ".join(f"{i}{self.direction()}" for i in range(1, keys + 1))
        sql = f"{query.sql} ORDER BY {by}{limit}"
        return replace(query, sql=sql, sorted_on=keys, keeps_rows=query.keeps_rows and not limit)

    def query(self, depth: int, items: int = 0) -> Query:
        source = self.joins(items or self.rng.choice((1, 1, 2)), depth)
        where = self.where(source, depth)
        form = self.rng.random()
        if form < 0.5:
            query = self.projection(source, where, depth)
        elif form < 0.9:
            query = self.grouping(source, where)
        else:
            query = self.window(source, where)
        if self.chance(0.1):
            query = self.set_operation(query, max(depth - 1, 0))
        return self.ordered(query, limited=self.chance(0.6)) if self.chance(0.25) else query
