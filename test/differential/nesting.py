"""Subqueries that run for each outer row, shared WITH queries, first pages and hints."""

from __future__ import annotations

import re
from dataclasses import replace

import kinds as k
from queries import Queries, Query, Relation, Source, select
from terms import Expr, Feature, stored

MAX_OUTER_ROWS = 250
MAX_WORK = 100_000  # outer rows times inner ones

# These have no second phase that SQL could name.
STATES = (
    "(var_pop({0}) * 1000)::int8",
    "(stddev({0}) * 1000)::int8",
    "bit_xor({0})",
    "regr_count({0}, {0} + 1)",
    "cardinality(array_agg({0}))",
    "length(string_agg({0}::text, ','))",
    "(avg({0}::float8) * 1024)::int8",
    "(var_samp(DISTINCT {0}) * 1000)::int8",
)


class Nesting(Queries):
    def inner_rows(self, outer: Source, nests: bool, ranges: float = 0.15) -> tuple[Source, str]:
        """What a subquery reads, and its WHERE."""
        inner = self.joins(self.rng.choice((1, 1, 1, 2, 2, 3)), int(self.chance(0.2)))
        while outer.rows * inner.rows > MAX_WORK:
            inner = self.table()
        x, y = self.pair(outer.columns, inner.columns)
        quals = [f"{y.sql} = {x.sql}"]
        if self.chance(ranges):
            quals = [self.inequality(y.sql, x.sql, x.kind)]
        if self.chance(0.3):
            quals.append(self.condition(inner.columns + outer.columns))
        if nests and self.chance(0.4) and outer.rows * inner.rows < MAX_WORK / 100:
            both = replace(inner, columns=inner.columns + outer.columns)
            value = self.correlated_value(both, nests=False)
            quals.append(f"{value.sql} IS {self.rng.choice(('', 'NOT '))}NULL")
        elif nests and self.chance(0.35):
            value = self.skipping_value(outer)
            own = self.of_kind(inner.columns, value.kind)
            quals.append(self.inequality(own, value.sql, value.kind))
        return inner, " WHERE " + " AND ".join(quals)

    def skipping_value(self, outer: Source) -> Expr:
        """For a subquery, of which it uses no column: at most the outer query's."""
        inner, where = self.inner_rows(outer, nests=False)
        if self.chance(0.4):
            where = self.where(inner, 0)
        x = self.column(inner.columns)
        if self.chance(0.2):
            exists = f"(EXISTS (SELECT 1 FROM {inner.sql}{where}))::int4"
            return Expr(self.note(Feature.SKIPPING, exists), k.INT)
        if self.chance(0.5):
            query = self.first_rows(inner, where, [x], 1)
        else:
            x = self.rng.choice((self.aggregate(inner.columns), Expr("count(*)", k.INT)))
            query = select([x], inner, where)
        return Expr(self.note(Feature.SKIPPING, f"({query.sql})"), x.kind)

    def first_rows(self, inner: Source, where: str, outputs: list[Expr], count: int) -> Query:
        by = ", ".join(f"{i + 1}{self.direction()}" for i in range(len(outputs)))
        return select(outputs, inner, f"{where} ORDER BY {by} LIMIT {count}")

    def state(self, source: Source) -> Expr:
        if not (columns := stored(source.columns, k.INT)):
            return self.aggregate(source.columns)
        template = self.rng.choice(STATES).format(f"({self.rng.choice(columns).sql} % 1000)")
        return Expr(self.note(Feature.STATES, template), k.INT, 2)

    def correlated_value(self, outer: Source, nests: bool = True) -> Expr:
        inner, where = self.inner_rows(outer, nests)
        x, form = self.scalar(inner.columns), self.rng.random()
        if form < 0.3:
            x = self.rng.choice((self.aggregate(inner.columns), self.state(inner)))
            sql = f"({select([x], inner, where).sql})"
        elif form < 0.6:
            sql = f"({self.first_rows(inner, where, [x], 1).sql})"
        elif form < 0.7 and (numbers := stored(inner.columns, k.INT)):
            rows = select([self.rng.choice(numbers)], inner, f"{where} ORDER BY 1").sql
            sql, x = f"ARRAY({rows})::text", Expr("", k.TEXT)
        elif form < 0.8:
            groups = self.grouping(inner, where).sql
            sql, x = f"(SELECT count(*) FROM ({groups}) g)", Expr("", k.INT)
        elif form < 0.9:
            sql, x = f"(EXISTS (SELECT FROM {inner.sql}{where}))::int4", Expr("", k.INT)
        else:
            own, other = self.pair(outer.columns, inner.columns)
            rows = select([other], inner, where).sql
            sql, x = f"({own.sql} IN ({rows}))::int4", Expr("", k.INT)
        return Expr(self.note(Feature.CORRELATED, sql), x.kind)

    def lateral_item(self, outer: Source) -> Source:
        numbers = stored(outer.columns, k.INT)
        if numbers and self.chance(0.3):
            x = f"({self.rng.choice(numbers).sql} % 4)::int4"
            call = self.rng.choice(
                (f"generate_series(1, {x})", f"unnest(ARRAY[{x}, NULL, 2])", f"(VALUES ({x}), (7))")
            )
            item = self.scan(Relation(f"LATERAL {call}", [Expr("n", k.INT)], 3))
            return replace(item, sql=self.note(Feature.LATERAL_FUNCTIONS, f"{item.sql}(n)"))

        inner, where = self.inner_rows(outer, nests=True)
        query = self.rng.choice(
            (
                self.first_rows(inner, where, self.scalars(inner, 2), self.rng.randint(1, 3)),
                self.grouping(inner, where),
                self.window(inner, where),
                select(self.scalars(inner, 2), inner, f"{where} OFFSET 0"),
            )
        )
        item = self.subquery(query, "LATERAL ")
        return replace(item, sql=self.note(Feature.LATERAL, item.sql))

    def outer_rows(self) -> Source:
        if self.chance(0.1):
            return self.rng.choice((self.function, self.values))()
        while (outer := self.joins(self.rng.choice((1, 1, 2)), 0)).rows > MAX_OUTER_ROWS:
            pass
        return outer

    def finished(self, source: Source, where: str) -> Query:
        if self.chance(0.4):
            return self.grouping(source, where)
        query = self.projection(source, where, 0)
        return self.ordered(query, limited=True) if self.chance(0.3) else query

    def with_lateral(self) -> Query:
        outer = self.outer_rows()
        item = self.lateral_item(outer)
        columns = outer.columns + item.columns
        on = self.condition(columns) if self.chance(0.2) else "true"
        how = self.rng.choice(("JOIN", "LEFT JOIN"))
        source = Source(f"({outer.sql} {how} {item.sql} ON {on})", columns, 3 * outer.rows)
        if self.chance(0.2) and (other := self.table()).rows <= MAX_OUTER_ROWS:
            source = self.join(source, other)
        return self.finished(source, self.where(source, 0))

    def with_correlated(self) -> Query:
        outer = self.outer_rows()
        value, where, form = self.correlated_value(outer), self.where(outer, 0), self.rng.random()
        if form < 0.35:
            test = self.inequality(value.sql, self.of_kind(outer.columns, value.kind), value.kind)
            if self.chance(0.3):
                test = f"({self.condition(outer.columns)} OR {test})"
            return self.finished(outer, f"{where} AND {test}" if where else f" WHERE {test}")
        if form < 0.42:
            inner, correlation = self.inner_rows(outer, nests=False, ranges=0.8)
            test = f"{self.rng.choice(('', 'NOT '))}EXISTS (SELECT FROM {inner.sql}{correlation})"
            return self.finished(outer, f"{where} AND {test}" if where else f" WHERE {test}")
        if form < 0.58:
            count = Expr(f"count({value.sql})", k.INT)
            return select([self.scalar(outer.columns), count], outer, f"{where} GROUP BY 1")
        if self.chance(0.4):
            test = self.inequality(value.sql, self.of_kind(outer.columns, value.kind), value.kind)
            value = Expr(f"({test})", k.BOOL, 2)
        query = select([*self.scalars(outer, 2), value], outer, where)
        return self.ordered(query, limited=self.chance(0.7)) if self.chance(0.4) else query

    def with_shared(self) -> Query:
        """The readers of a WITH query must agree, even on what it has chosen at will."""
        cte = self.query(0)
        while cte.rows > MAX_OUTER_ROWS:
            cte = self.query(0)
        relation = Relation.of_query("shared", cte)
        self.relations += [relation] * len(self.relations)
        both = self.join(self.scan(relation), self.scan(relation))
        query = self.rng.choice((self.with_correlated, self.with_lateral, lambda: None))()
        query = query or self.finished(both, self.where(both, 1))
        head = self.note(Feature.SHARED, f"WITH shared AS ({cte.sql})")
        return replace(query, sql=f"{head} {query.sql}")

    def with_filtered_readers(self) -> Query:
        """Each reader tests the same column, so the WITH query may leave out rows, or must not."""
        while (cte := self.query(0)).rows > MAX_OUTER_ROWS:
            pass
        relation = Relation.of_query("shared", cte)
        left, right = self.scan(relation), self.scan(relation)
        x, y = self.pair(left.columns, right.columns)
        on, where = [f"{x.sql} = {y.sql}"], ["true"]
        place = self.rng.randrange(len(relation.columns))
        for reader in left, right:
            self.rng.choice((on, where)).append(self.condition([reader.columns[place]]))
        how = self.rng.choice(("JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
        join = f"({left.sql} {how} {right.sql} ON {' AND '.join(on)})"
        both = Source(join, left.columns + right.columns, cte.rows**2)
        query = self.finished(both, f" WHERE {' AND '.join(where)}")
        head = self.note(Feature.SHARED, f"WITH shared AS ({cte.sql})")
        return replace(query, sql=f"{head} {query.sql}")

    def first_page(self) -> Query:
        leader = self.scan(max(self.rng.sample(self.relations, 6), key=lambda r: r.rows))
        source = self.join(leader, self.table())
        if self.chance(0.3) and source.rows <= 2 * leader.rows:
            source = self.join(source, self.table())
        outputs = [self.rng.choice(leader.columns), *self.scalars(source, 2)]
        count, where = self.rng.choice((1, 2, 5)), self.where(source, 0)
        query = self.first_rows(source, where, outputs, count)
        if self.chance(0.3):
            query = select(
                outputs, source, f"{where} ORDER BY 1 FETCH FIRST {count} ROWS WITH TIES"
            )
        return replace(query, sql=self.note(Feature.FIRST_PAGE, query.sql), sorted_on=1)

    def window_call(self, source: Source, key: Expr) -> Expr:
        """Peers get the same result. Some of these need rows that sort after theirs."""
        other = self.column(source.columns).sql
        window = self.rng.choice(
            (
                f"PARTITION BY {key.sql} ORDER BY {other}",
                f"PARTITION BY {other} ORDER BY {key.sql}",
                f"ORDER BY {key.sql}",
                f"ORDER BY {key.sql} DESC, {other}",
                f"ORDER BY {key.sql} GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
            )
        )
        if self.chance(0.5):
            return self.aggregate(source.columns, f" OVER ({window})")
        call = self.rng.choice(("rank()", "dense_rank()", "cume_dist()"))
        return Expr(f"({call} OVER ({window}) * 1000)::int8", k.INT)

    def first_groups(self) -> Query:
        source = leader = self.scan(max(self.rng.sample(self.relations, 6), key=lambda r: r.rows))
        if self.chance(0.6):
            source = self.join(leader, self.table())
        columns = source.columns[: len(leader.columns)]
        keys = [max(self.rng.choices(columns, k=2), key=lambda x: x.spread)]
        keys += self.scalars(source, 1) * self.chance(0.4)
        outputs, where, head = keys, self.where(source, 0), ""
        if self.chance(0.25):
            outputs = [*keys, self.window_call(source, keys[0])]
        elif self.chance(0.7):
            outputs = [keys[0], self.aggregate(source.columns), *keys[1:]]
            where += f" GROUP BY {', '.join(key.sql for key in keys)}"
            where += " HAVING count(*) <> 2" * self.chance(0.2)
        else:
            head = self.rng.choice(("DISTINCT ", "DISTINCT ON (1) "))
        limit = f"LIMIT {self.rng.choice((1, 2, 5))}{' OFFSET 1' * self.chance(0.2)}"
        by = ", ".join(f"{i + 1}{self.direction()}" for i in range(len(outputs)))
        query = select(outputs, source, f"{where} ORDER BY {by} {limit}", head)
        return replace(query, sql=self.note(Feature.FIRST_GROUPS, query.sql), sorted_on=1)

    def with_states(self) -> Query:
        source = self.joins(self.rng.choice((1, 2, 2)), 0)
        outputs, where = [self.state(source), self.aggregate(source.columns)], self.where(source, 0)
        if self.chance(0.3):
            return select(outputs, source, where)
        key = self.scalar(source.columns)
        by = self.rng.choice(("{}", "{}", "ROLLUP ({})")).format(key.sql)
        return select([key, *outputs], source, f"{where} GROUP BY {by}")

    def distinct_with_hidden(self) -> Query:
        """A window or a grouping needs a column that DISTINCT does not see."""
        source = self.joins(self.rng.choice((1, 2)), 0)
        shown, hidden = self.scalar(source.columns), self.scalar(source.columns)
        where = self.where(source, 0)
        if self.chance(0.5):
            count = Expr(f"count(*) OVER (PARTITION BY {hidden.sql})", k.INT)
            return select([shown, count], source, where, "DISTINCT ")
        outputs = [shown, Expr("count(*)", k.INT)]
        return select(outputs, source, f"{where} GROUP BY 1, {hidden.sql}", "DISTINCT ")

    def with_unshipped(self) -> Query:
        source = self.joins(self.rng.choice((2, 2, 3)), 1)
        test = f"CASE WHEN random() < 2 THEN {self.condition(source.columns)} END"
        where = self.where(source, 1)
        test = self.note(Feature.UNSHIPPED, test)
        return self.finished(source, f"{where} AND {test}" if where else f" WHERE {test}")

    def nested(self) -> Query:
        forms = [self.with_correlated, self.with_lateral] * 2
        forms += [self.with_shared, self.first_page, self.with_states, self.with_unshipped]
        forms += [self.with_filtered_readers, self.distinct_with_hidden, self.first_groups]
        return self.rng.choice(forms)()

    def hinted(self, query: Query) -> Query:
        """Whether or not the hints can be followed."""
        aliases = re.findall(r" (r\d+)\b(?!\.)", query.sql) or ["none"]
        hints = " ".join(
            f"{self.rng.choice(('', '', 'no '))}{self.rng.choice(('broadcast', 'redistribute'))}"
            f"({' '.join(self.rng.choices(aliases, k=self.rng.choice((1, 1, 2))))})"
            for _ in range(self.rng.randint(1, 2))
        )
        comment = self.note(Feature.HINTS, f"/*+ {hints} */")
        return replace(query, sql=query.sql.replace("SELECT ", f"SELECT {comment} ", 1))
