"""Random scalar expressions, conditions and aggregates that cannot fail."""

from __future__ import annotations

from random import Random

import hazards
import jsons
import kinds as k
import own
import records
from kinds import Kind
from terms import Dice, Expr, Feature, Scope

# For an argument of each kind: templates, and the kind of their results.
FUNCTIONS: dict[Kind, list[tuple[str, Kind]]] = {
    k.INT: [
        ("({} + 1)", k.INT),
        ("({} % 5)", k.INT),
        ("(- {})", k.INT),
        ("abs({})", k.INT),
        ("{}::int8", k.INT),
        ("({} * 0.5)", k.NUMERIC),
        ("('k' || {})", k.TEXT),
        # These depend on timezone_abbreviations and array_nulls.
        ("('2024-02-01 ' || abs({} % 24) || ':00 IST')::timestamptz", k.TIMESTAMPTZ),
        ("('2024-02-01 ' || abs({} % 24) || ':00 EST')::timestamptz", k.TIMESTAMPTZ),
        ("array_to_string(('{{NULL,' || {} || '}}')::text[], '/')", k.TEXT),
        ("quote_ident('k' || {})", k.TEXT),
    ],
    k.NUMERIC: [("({} + 0.5)", k.NUMERIC), ("floor({})", k.NUMERIC)],
    k.FLOAT: [("({} * 2)", k.FLOAT)],
    k.TEXT: [("length({})", k.INT), ("left({}, 2)", k.TEXT), ("({} LIKE 'k1%')", k.BOOL)],
    k.CHAR: [("{}::text", k.TEXT)],
    k.BYTEA: [("{}::text", k.TEXT)],
    k.DATE: [("({} + 1)", k.DATE), ("{}::text", k.TEXT), ("{}::timestamptz", k.TIMESTAMPTZ)],
    k.TIMESTAMP: [("{}::date", k.DATE), ("({} + interval '7 hours')", k.TIMESTAMP)],
    k.TIMESTAMPTZ: [
        ("{}::date", k.DATE),
        ("date_trunc('day', {})", k.TIMESTAMPTZ),
        ("extract(hour FROM {})", k.NUMERIC),
        ("{}::text", k.TEXT),
        ("({} < now())", k.BOOL),
    ],
    k.BOOL: [("{}::int4", k.INT), ("(NOT {})", k.BOOL)],
    k.JSONB: [("({} ->> 'a')::int4", k.INT)],
    k.ARRAY: [("({})[2]", k.INT), ("cardinality({})", k.INT)],
    k.RANGE: [("upper({})", k.INT)],
    k.ENUM: [("{}::text", k.TEXT)],
    k.ENUM_ARRAY: [("({})[1]", k.ENUM)],
    k.COMPOSITE: [("({}).n", k.INT), ("({}).t", k.ENUM)],
    k.CITEXT: [("lower({}::text)", k.TEXT), ("({} LIKE 'N1%')", k.BOOL)],
    k.HSTORE: [("({} -> 'k')", k.TEXT), ("({} ? 'v')", k.BOOL), ("({} - 'v'::text)", k.HSTORE)],
    k.LTREE: [("nlevel({})", k.INT), ("({} <@ 'top.k1')", k.BOOL), ("({} ~ '*.k2.*')", k.BOOL)],
}

# {x} is the argument, and {tail} the place of a FILTER or OVER clause.
AGGREGATES: dict[Kind, list[tuple[str, Kind]]] = {
    k.INT: [
        ("sum({x}){tail}::int8", k.INT),
        ("sum({x}){tail}::numeric", k.NUMERIC),
        ("round(avg({x}){tail}, 6)", k.NUMERIC),
        ("round(var_pop({x}){tail}, 4)", k.NUMERIC),
        ("bit_or({x}){tail}", k.INT),
    ],
    k.NUMERIC: [("sum({x}){tail}", k.NUMERIC), ("round(avg({x}){tail}, 6)", k.NUMERIC)],
    k.FLOAT: [
        ("sum({x}::float8){tail}", k.FLOAT),
        ("round(avg({x}){tail}::numeric, 6)", k.NUMERIC),
    ],
    k.INTERVAL: [("sum({x}){tail}", k.INTERVAL)],
    k.BOOL: [("bool_and({x}){tail}", k.BOOL), ("bool_or({x}){tail}", k.BOOL)],
}

# These have no window form.
SORTING_AGGREGATES: dict[Kind, list[tuple[str, Kind]]] = {
    k.INT: [
        ("sum(DISTINCT {x}){tail}::int8", k.INT),
        ("array_agg(DISTINCT ({x} % 7)::int4){tail}", k.ARRAY),
        ("percentile_disc(0.5) WITHIN GROUP (ORDER BY {x}){tail}", k.INT),
    ],
    k.TEXT: [("md5(string_agg({x}, ',' ORDER BY {x}){tail})", k.TEXT)],
}


class Expressions(Dice):
    def __init__(self, rng: Random, version: int, with_parameters: bool = False) -> None:
        super().__init__(rng, version)
        self.with_parameters = with_parameters
        self.parameters: list[Expr] = []

    def parameter(self, value: str, kind: Kind) -> str:
        self.parameters.append(Expr(value, kind))
        return f"(${len(self.parameters)}{kind.collation})"

    def constant(self, kind: Kind) -> str:
        literal = kind.literal(self.rng.randrange(12))
        if kind.is_anonymous or not (self.with_parameters and self.chance(0.7)):
            return literal
        return self.parameter("NULL" if self.chance(0.05) else literal, kind)

    def column(self, scope: Scope) -> Expr:
        keys = [column for column in scope if column.is_key]
        x = self.rng.choice(keys if keys and self.chance(0.25) else scope)
        return self.noted(Feature.EXTENSIONS, x) if x.kind.extension else x

    def themed_scalar(self, scope: Scope) -> Expr | None:
        if self.wants(Feature.ROWS, 0.25):
            x = records.scalar(self, scope)
            # A bare alias is also the start of its columns' names.
            self.note(Feature.ROWS, x.sql if "(" in x.sql or ":" in x.sql else f"{x.sql} AS x")
            return x
        if self.wants(Feature.JSON, 0.2):
            return self.noted(Feature.JSON, jsons.scalar(self, scope))
        if self.wants(Feature.OWN, 0.3):
            return self.noted(Feature.OWN, own.scalar(self, self.column(scope)))
        if self.wants(Feature.GUARDS, 0.15) and (risk := hazards.hazard(self, scope)):
            return self.noted(Feature.GUARDS, hazards.guarded(self, risk.guard, risk.value))
        return None

    def scalar(self, scope: Scope, plain: float = 0.75) -> Expr:
        """A column, with probability `plain`, or else something computed from columns."""
        if themed := self.themed_scalar(scope):
            return themed
        x = self.column(scope)
        if self.chance(plain):
            return x
        if x.is_stored and x.kind is k.INTERVAL and self.chance(0.3):
            return Expr(f"{x.sql}::text", k.TEXT, 2)
        if x.kind in FUNCTIONS and self.chance(0.6):
            template, kind = self.rng.choice(FUNCTIONS[x.kind])
            return Expr(template.format(x.sql), kind, min(x.spread, 3))
        y = self.of_kind(scope, x.kind)
        if self.chance(0.25):
            return Expr(f"CASE WHEN {self.condition(scope)} THEN {x.sql} ELSE {y} END", x.kind, 2)
        if self.chance(0.25):
            arms = f"WHEN {y} THEN 1 WHEN {self.constant(x.kind)} THEN 2"
            return Expr(f"CASE {x.sql} {arms} ELSE 3 END", k.INT, 1)
        function = self.rng.choice(("coalesce", "coalesce", "nullif", "greatest"))
        return Expr(f"{function}({x.sql}, {y})", x.kind, 2)

    def of_kind(self, scope: Scope, kind: Kind) -> str:
        columns = [column for column in scope if column.kind is kind]
        if columns and self.chance(0.7):
            return self.column(columns).sql
        return self.constant(kind)

    def pair(self, left: Scope, right: Scope) -> tuple[Expr, Expr]:
        """One expression for each side, which can be compared."""
        for _ in range(20):
            x, y = self.scalar(left, 0.85), self.scalar(right, 0.85)
            if x.kind is y.kind or (k.comparable(x.kind, y.kind) and self.chance(0.5)):
                return x, y
        x, y = self.column(left), self.column(right)
        return Expr(f"({x.sql} IS NULL)", k.BOOL, 1), Expr(f"({y.sql} IS NULL)", k.BOOL, 1)

    def inequality(self, x: str, y: str, *kinds: Kind) -> str:
        operators = ["<>", "IS DISTINCT FROM"]
        if all(kind.has_less for kind in kinds):
            operators += ["<", "<=", ">", ">="]
        return f"{x} {self.rng.choice(operators)} {y}"

    def row_comparison(self, scope: Scope) -> str:
        fields = [self.scalar(scope, 0.9) for _ in range(self.rng.randint(2, 3))]

        def other() -> str:
            return f"({', '.join(self.of_kind(scope, x.kind) for x in fields)})"

        row = f"({', '.join(x.sql for x in fields)})"
        if self.chance(0.3):
            sql = f"{row} {self.rng.choice(('IN', 'NOT IN'))} ({other()}, {other()})"
        elif self.chance(0.2):
            sql = f"{row} {self.rng.choice(('=', 'IS NOT DISTINCT FROM'))} {other()}"
        else:
            sql = self.inequality(row, other(), *(x.kind for x in fields))
        return self.note(Feature.ROWS, sql)

    def condition(self, scope: Scope) -> str:
        if self.wants(Feature.ROWS, 0.2):
            return self.note(Feature.ROWS, records.condition(self, scope))
        if self.wants(Feature.OWN, 0.2):
            left = self.column(scope)
            return self.note(Feature.OWN, own.condition(self, left, self.of_kind(scope, left.kind)))
        if self.chance(0.07):
            return self.row_comparison(scope)
        x = self.scalar(scope, 0.85)
        form = self.rng.random()
        if form < 0.37:
            return self.inequality(x.sql, self.constant(x.kind), x.kind)
        if form < 0.41:
            return f"{x.sql} IS NOT DISTINCT FROM {self.of_kind(scope, x.kind)}"
        if form < 0.52:
            return f"{x.sql} = {self.constant(x.kind)}"
        if form < 0.62:
            values = ", ".join(self.constant(x.kind) for _ in range(3))
            return f"{x.sql} {self.rng.choice(('IN', 'NOT IN'))} ({values})"
        if form < 0.74:
            return f"{x.sql} IS {self.rng.choice(('NULL', 'NOT NULL', 'NOT NULL'))}"
        if form < 0.85:
            x, y = self.pair(scope, scope)
            return self.inequality(x.sql, y.sql, x.kind)
        if form < 0.88:
            return self.rng.choice(("now() > '2020-01-01'", "current_date < '2020-01-01'"))
        return f"({self.condition(scope)} OR {self.condition(scope)})"

    def aggregate(self, scope: Scope, over: str = "") -> Expr:
        if self.wants(Feature.ROWS, 0.3):
            return self.noted(Feature.ROWS, records.aggregate(self, scope, over))
        if self.wants(Feature.JSON, 0.4):
            return self.noted(Feature.JSON, jsons.aggregate(self, scope, over))
        if self.wants(Feature.GUARDS, 0.3) and (risk := hazards.hazard(self, scope)):
            return self.noted(Feature.GUARDS, hazards.aggregate(self, risk, over))
        x = self.scalar(scope)
        if self.wants(Feature.OWN, 0.4):
            return self.noted(Feature.OWN, own.aggregate(self, x, over))
        choices = [("count(*){tail}", k.INT), ("count({x}){tail}", k.INT)]
        choices += AGGREGATES.get(x.kind, [])
        if x.kind.has_min:
            choices += [("min({x}){tail}", x.kind), ("max({x}){tail}", x.kind)]
        if not over and self.chance(0.3):
            choices = [("count(DISTINCT {x}){tail}", k.INT), *SORTING_AGGREGATES.get(x.kind, [])]
        template, kind = self.rng.choice(choices)
        only = f" FILTER (WHERE {self.condition(scope)})" if self.chance(0.1) else ""
        return Expr(template.format(x=x.sql, tail=only + over), kind, 2)

    def direction(self) -> str:
        return self.rng.choice(("", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"))
