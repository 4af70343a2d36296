"""Expressions that can fail, and guards that one server honours whatever its plan.

They take only stored columns: the planner would fold a constant, and fail ahead of the guard.
"""

from __future__ import annotations

from dataclasses import dataclass

import kinds as k
from terms import Dice, Expr, Scope, stored

# Run on the coordinator.
FUNCTION = """
    CREATE FUNCTION public.unsigned(n int8) RETURNS int8 STABLE LANGUAGE plpgsql AS $$ BEGIN
      IF n < 0 THEN RAISE 'negative'; END IF;
      RETURN n;
    END $$
"""

# A condition, and an integer that may fail unless that is true. Nulls are safe.
HAZARDS = {
    k.INT: [
        ("{0} <> 0", "(100 / {0})"),
        ("{0} % 3 <> 1", "(100 % ({0} % 3 - 1))"),
        ("{0} >= 0", "replace({0}::text, '-', 'minus')::int4"),
        ("{0} >= 0", "public.unsigned({0})"),
        ("{0} BETWEEN -3 AND 3", "({0}::int4 * 10000)::int2 / 10000"),
    ],
    k.TEXT: [("{0} ~ '^k[0-9]+$'", "substr({0}, 2)::int4")],
}

# These fail whenever they are computed. Estimating a condition's selectivity may do that.
FAILURES = (
    "current_setting('no.such_setting')::int4",
    "current_setting('TimeZone')::int4",
    "public.unsigned(-1)",
    "(1 / (current_date - current_date))",
    "extract(day FROM to_date('x', 'DD'))::int4",
)

# A value that many integer columns have, and no id.
UNASKED = -2
# Over rows with the same {k}. They fail if that is UNASKED, or null.
FAILING_AGGREGATES = (
    "sum(100 / ({k} + 2))::int8",
    "max(replace({k}::text, '-2', 'x')::int4)",
    "(100 / (min({k}) + 2))",
    "(count(*) / (max({k}) + 2))",
    "count(*) FILTER (WHERE 100 / ({k} + 2) > 9)",
    "length(jsonb_object_agg({k}, 1)::text)",
    "length(jsonb_object_agg(nullif({k}, -2), 1)::text)",
)


@dataclass(frozen=True)
class Hazard:
    column: Expr
    guard: str
    template: str

    @property
    def value(self) -> str:
        return self.template.format(self.column.sql)


def hazard(dice: Dice, scope: Scope) -> Hazard | None:
    columns = stored(scope, *HAZARDS)
    if not columns:
        return None
    x = dice.rng.choice(columns)
    guard, value = dice.rng.choice(HAZARDS[x.kind])
    return Hazard(x, guard.format(x.sql), f"({value})")


def guarded(dice: Dice, guard: str, value: str) -> Expr:
    forms = (
        f"CASE WHEN {guard} THEN {value} END",
        f"CASE WHEN NOT ({guard}) THEN -1 ELSE {value} END",
        f"coalesce(nullif(({guard})::int4, 1), {value})",
    )
    return Expr(dice.rng.choice(forms), k.INT, 2)


def unreached(dice: Dice, x: Expr, failure: str) -> Expr:
    """`x` is a stored integer."""
    forms = (
        f"CASE WHEN {x.sql} < -100 THEN {failure} ELSE {x.sql} END",
        f"CASE {x.sql} WHEN -100 THEN {failure} ELSE 1 END",
        f"coalesce({x.sql}, ({x.sql} IS NULL)::int4, {failure})",
    )
    return Expr(dice.rng.choice(forms), k.INT, 2)


def aggregate(dice: Dice, risk: Hazard, over: str) -> Expr:
    if dice.chance(0.25):
        key = risk.column.sql
        call = f"jsonb_object_agg({key}, 1) FILTER (WHERE {key} IS NOT NULL){over}"
        return Expr(f"md5({call}::text)", k.TEXT, 2)
    function = dice.rng.choice(("sum", "min", "count", "bit_or"))
    return Expr(f"{function}({risk.value}) FILTER (WHERE {risk.guard}){over}::int8", k.INT, 2)
