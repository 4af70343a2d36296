"""Whole statements, with what is safe only at the top of a query."""

from __future__ import annotations

from dataclasses import replace

import hazards
import jsons
import kinds as k
import records
from nesting import Nesting
from queries import MAX_RESCANS, Query, Relation, select
from terms import Expr, Feature, stored

# For the columns of schema.NARROW: values of which some do not fit, from a column of each kind.
TOO_LONG = {k.INT: "('k' || {0})", k.TEXT: "{0}", k.CHAR: "{0}"}
TOO_MANY_BITS = {k.INT: "substring({0}::int4::bit(8) FOR 3 + ({0} > 8)::int4)"}
NARROWINGS = {
    "v": TOO_LONG,
    "c": TOO_LONG,
    "short": TOO_LONG,
    "vs": {k.INT: "ARRAY['k' || {0}]", k.TEXT: "ARRAY[{0}]"},
    "b": TOO_MANY_BITS,
    "vb": TOO_MANY_BITS,
    "small": {k.INT: "{0}"},
}
NARROWING_ERRORS = ("22001", "22026", "23514")
NESTED_SHARE = 0.3


class Statements(Nesting):
    def statement(self) -> Query:
        query = self.nested() if self.chance(NESTED_SHARE) else self.unhinted()
        return self.hinted(query) if self.chance(0.1) else query

    def unhinted(self) -> Query:
        depth = self.rng.choice((0, 1, 1, 2))
        items = 14 if self.chance(0.002) else self.rng.choice((1, 2, 2, 2, 2, 3, 3, 3, 4, 5))
        if self.wants(Feature.GUARDS, 0.6):
            form = self.rng.choice((self.with_fence, self.unreached_failure, self.unasked_groups))
            if query := form(depth, items):
                return query
        if self.chance(0.06) and (query := self.lookups()):
            return query
        if not self.chance(0.1):
            return self.query(depth, items)

        cte = self.query(0)
        self.favour(Relation.of_query("cte", cte))
        how = self.rng.choice(("", "", "MATERIALIZED ", "NOT MATERIALIZED "))
        query = self.query(depth, items)
        return replace(query, sql=f"WITH cte AS {how}({cte.sql}) {query.sql}")

    def favour(self, relation: Relation) -> None:
        self.relations += [relation] * (len(self.relations) // 2)

    def display(self) -> Query:
        """Returns rows and documents as they are, which only a client can take."""
        source = self.joins(self.rng.choice((1, 2, 2, 3)), 1)
        outputs = self.scalars(source, 2)
        if Feature.JSON in self.themes:
            document = self.note(Feature.JSON, jsons.document(self, source.columns))
            outputs.append(Expr(document, k.TEXT))
        row = records.row(self, source.columns)
        if Feature.ROWS in self.themes and row.is_printable:
            outputs.append(self.noted(Feature.ROWS, replace(row, sql=f"({row.sql})")))
        return select(outputs, source, self.where(source, 1))

    def with_fence(self, depth: int, items: int) -> Query | None:
        if not (fence := self.fence()):
            return None
        cte, hazard = fence
        self.favour(replace(Relation.of_query("safe", cte), hazard=hazard))
        query = self.query(depth, items)
        # PostgreSQL inlines a query that is read once.
        how = "" if query.sql.count("safe r") > 1 and self.chance(0.7) else "MATERIALIZED "
        return replace(query, sql=f"WITH safe AS {how}({cte.sql}) {query.sql}")

    def failure(self) -> str:
        if self.with_parameters and self.chance(0.7):
            return f"(100 / {self.parameter('0', k.INT)})"
        if self.chance(0.25):
            return f"(SELECT 1 / (count(*) * 0) FROM {self.table().sql})"
        return self.rng.choice(hazards.FAILURES)

    def unreached_failure(self, depth: int, items: int) -> Query | None:
        source = self.joins(items, depth)
        if not (columns := stored(source.columns, k.INT)):
            return None
        x, failure = self.rng.choice(columns), self.note(Feature.GUARDS, self.failure())
        value = hazards.unreached(self, x, failure).sql
        form = self.rng.random()
        if form < 0.25:
            where = f" WHERE CASE WHEN {x.sql} < -100 THEN {failure} > 0 ELSE true END"
            return self.projection(source, where, 0)
        where = self.where(source, depth)
        if form < 0.6:
            return select([*self.scalars(source, 2), Expr(value, k.INT)], source, where)
        total = f"sum({value})" if form < 0.8 else f"sum({failure}) FILTER (WHERE {x.sql} < -100)"
        key = self.scalar(source.columns)
        return select([key, Expr(total, k.INT)], source, f"{where} GROUP BY 1")

    def unasked_groups(self, _depth: int, items: int) -> Query | None:
        outer, inner = self.joins(min(items, 2), 0), self.joins(self.rng.choice((1, 1, 2)), 0)
        askers, keys = stored(outer.columns, k.INT), stored(inner.columns, k.INT)
        if not (askers and keys) or outer.rows > 4 * MAX_RESCANS:
            return None
        x, key = self.rng.choice(askers).sql, self.rng.choice(keys).sql
        value = self.rng.choice(hazards.FAILING_AGGREGATES).format(k=key)
        subquery = self.note(Feature.GUARDS, f"(SELECT {value} FROM {inner.sql} WHERE {key} = {x})")
        outputs = self.scalars(outer, 2)
        # Conditions may be tested in any order, but all of them come before the outputs.
        if x.endswith(".id") and self.chance(0.6):
            return select(outputs, outer, f" WHERE {subquery} <> {self.constant(k.INT)}")
        where = "" if x.endswith(".id") else f" WHERE {x} <> {hazards.UNASKED}"
        return select([*outputs, Expr(subquery, k.INT)], outer, where)

    def lookups(self) -> Query | None:
        """Repeats a subquery that cannot become a join, until its stream gets an index."""
        outer, inner = self.table(), self.table()
        if not MAX_RESCANS < outer.rows < 10 * MAX_RESCANS or inner.rows < 80:
            return None
        pairs = [self.pair(outer.columns, inner.columns) for _ in range(self.rng.choice((1, 1, 2)))]
        quals = [self.rng.choice((f"{y.sql} = {x.sql}", f"{x.sql} = {y.sql}")) for x, y in pairs]
        if self.chance(0.3):
            quals.append(self.condition(inner.columns + outer.columns))
        rows = f"FROM {inner.sql} WHERE {' AND '.join(quals)}"
        forms = (f"(SELECT count(*) {rows} HAVING true)", f"cardinality(ARRAY(SELECT 1 {rows}))")
        value = self.note(Feature.LOOKUPS, self.rng.choice(forms))
        return select([*self.scalars(outer, 2), Expr(value, k.INT)], outer)

    def narrowing(self) -> tuple[str, str]:
        """An INSERT and its table. It fills one narrow column, so only one error is right."""
        column, templates = self.rng.choice(list(NARROWINGS.items()))
        source = self.joins(self.rng.choice((1, 2, 2)), 1)
        while not (keys := stored(source.columns, k.INT)):
            source = self.table()
        x = self.rng.choice(stored(source.columns, *templates))
        outputs = [self.rng.choice(keys), Expr(templates[x.kind].format(x.sql), k.TEXT)]
        table = self.rng.choice(("narrow", "narrow", "narrow_local"))
        query = select(outputs, source, self.where(source, 1))
        return (
            self.note(Feature.NARROWING, f"INSERT INTO {table} (id, {column}) {query.sql}"),
            table,
        )
