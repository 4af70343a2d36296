"""Expressions on whole rows and on ROW constructors."""

from __future__ import annotations

import kinds as k
from terms import Dice, Expr, Scope

PRINTERS = ("{}::text", "row_to_json({})::text", "to_jsonb({})::text", "md5({}::text)")


def whole_rows(scope: Scope) -> list[Expr]:
    return [x.whole for x in scope if x.whole] + [x for x in scope if x.kind.fields]


def constructor(fields: Scope) -> Expr:
    kind = k.row_kind("record", [(f"f{i}", x.kind) for i, x in enumerate(fields, 1)])
    sql = f"ROW({', '.join(x.sql for x in fields)})"
    return Expr(sql, kind, is_stored=all(x.is_printable for x in fields))


def row(dice: Dice, scope: Scope) -> Expr:
    """It may be inexact, so it is not for every use."""
    rows = whole_rows(scope)
    if rows and dice.chance(0.8):
        return dice.rng.choice(rows)
    return constructor(dice.some([*scope, *rows[:1]], 3))


def condition(dice: Dice, scope: Scope) -> str:
    x = row(dice, scope)
    others = [y for y in whole_rows(scope) if y.kind is x.kind and y.sql != x.sql]
    if others and dice.chance(0.8):
        operator = dice.rng.choice(("=", "<>", "<", ">=", "IS DISTINCT FROM"))
        return f"({x.sql} {operator} {dice.rng.choice(others).sql})"
    test = dice.rng.choice(("IS NULL", "IS NOT NULL", "IS NOT NULL", "IS DISTINCT FROM NULL"))
    return f"({x.sql} {test})"


def scalar(dice: Dice, scope: Scope) -> Expr:
    x = row(dice, scope)
    form = dice.rng.random()
    if form < 0.25 and x.kind.is_exact and x in whole_rows(scope):
        return x
    if form < 0.40:
        name, kind = dice.rng.choice(x.kind.fields)
        if not x.kind.is_anonymous:
            # The parser would make a plain column of (r).name.
            return Expr(f"(coalesce({x.sql}, {x.sql})).{name}", kind, 2)
        if x.is_stored:  # else the parser may not know its fields
            return Expr(f"({x.sql}).{name}", kind, 2)
    if form < 0.50 and x.kind.is_exact:
        return Expr(f"to_jsonb({x.sql})", k.JSONB, 2)
    if form < 0.85 and x.is_printable:
        return Expr(dice.rng.choice(PRINTERS).format(x.sql), k.TEXT, 2)
    return Expr(condition(dice, scope), k.BOOL, 1)


def aggregate(dice: Dice, scope: Scope, over: str) -> Expr:
    x = row(dice, scope)
    if over or dice.chance(0.15):
        return Expr(f"count({x.sql}){over}", k.INT, 2)
    if x.is_printable and dice.chance(0.5):
        function = dice.rng.choice(("jsonb_agg", "json_agg", "array_agg"))
        order = x.sql if x.kind.is_exact else f"{x.sql}::text"
        return Expr(f"md5({function}({x.sql} ORDER BY {order})::text)", k.TEXT, 2)
    if dice.chance(0.5):
        x = constructor(dice.some(scope, 3))
    return Expr(f"count(DISTINCT {x.sql})", k.INT, 2)
