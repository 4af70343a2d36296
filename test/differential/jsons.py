"""JSON constructors, aggregates and predicates.

Templates are listed by the first major version that has them.
"""

from __future__ import annotations

from typing import TypeVar

import kinds as k
from kinds import Kind
from terms import Dice, Expr, Scope

JSON_CONSTRUCTORS = {
    15: ["json_build_object('k', {x}, 'v', {y})", "json_build_array({x}, {y})", "to_json({x})"],
    16: [
        "JSON_OBJECT('k': {x}, 'v' VALUE {y})",
        "JSON_OBJECT('k': {x}, 'v': {y} ABSENT ON NULL WITH UNIQUE KEYS RETURNING text)",
        "JSON_ARRAY({x}, {y})",
        "JSON_ARRAY({x}, JSON_OBJECT('v': {y}) NULL ON NULL)",
    ],
    17: ["JSON_SCALAR({x})", "JSON_SERIALIZE(JSON_ARRAY({x}, {y}))", "JSON(to_json({x})::text)"],
}
JSONB_CONSTRUCTORS = {
    15: ["jsonb_build_object('k', {x}, 'v', {y})", "jsonb_build_array({x}, {y})"],
    16: [
        "JSON_OBJECT('k': {x}, 'v': {y} RETURNING jsonb)",
        "JSON_ARRAY({x}, {y} RETURNING jsonb)",
    ],
}

# {j} is a jsonb.
READERS: dict[int, list[tuple[str, Kind]]] = {
    15: [("({j} ->> 'k')", k.TEXT), ("jsonb_path_exists({j}, '$.v ? (@ > 2)')", k.BOOL)],
    16: [
        ("({j} IS JSON OBJECT)", k.BOOL),
        ("({j}::text IS NOT JSON ARRAY WITH UNIQUE KEYS)", k.BOOL),
        ("(({j} ->> 'k') IS JSON SCALAR)", k.BOOL),
    ],
    17: [
        ("JSON_VALUE({j}, '$.k')", k.TEXT),
        ("JSON_VALUE({j}, '$.*' RETURNING int2 DEFAULT -1 ON EMPTY DEFAULT -2 ON ERROR)", k.INT),
        ("JSON_QUERY({j}, '$.*' WITH WRAPPER)::text", k.TEXT),
        ("JSON_EXISTS({j}, '$.* ? (@ > $least)' PASSING 2 AS least)", k.BOOL),
    ],
}

# The order of the rows does not matter to these: equal keys have equal values.
UNORDERED: dict[int, list[tuple[str, Kind]]] = {
    15: [
        ("md5(jsonb_object_agg({key}, length({key})){over}::text)", k.TEXT),
        ("md5(json_object_agg({key}, {key}){over}::jsonb::text)", k.TEXT),
        ("jsonb_array_length(jsonb_agg({x}){over})", k.INT),
    ],
    16: [
        ("md5(JSON_OBJECTAGG({key}: length({key}) RETURNING jsonb){over}::text)", k.TEXT),
        ("md5(JSON_OBJECTAGG(({key}) VALUE {key} ABSENT ON NULL){over}::jsonb::text)", k.TEXT),
        ("json_array_length(JSON_ARRAYAGG({x}){over})", k.INT),
        ("jsonb_array_length(JSON_ARRAYAGG({x} NULL ON NULL RETURNING jsonb){over})", k.INT),
    ],
}
ORDERED = {
    15: [
        "json_agg({x} ORDER BY {order})",
        "json_object_agg({key}, {x} ORDER BY {key}, {order})",
        "jsonb_object_agg({key}, {x} ORDER BY {key}, {order})",
    ],
    16: [
        "JSON_ARRAYAGG({x} ORDER BY {order})",
        "JSON_ARRAYAGG({x} ORDER BY {order} DESC NULL ON NULL RETURNING jsonb)",
        "JSON_ARRAYAGG({x} ORDER BY {order}) FILTER (WHERE {key} < '(5')",
    ],
}

T = TypeVar("T")


def pick(dice: Dice, templates: dict[int, list[T]]) -> T:
    return dice.rng.choice([t for v, some in templates.items() if v <= dice.version for t in some])


def argument(dice: Dice, scope: Scope) -> Expr:
    x = dice.rng.choice(scope)
    return x if x.is_printable else Expr(f"({x.sql} IS NULL)", k.BOOL)


def document(dice: Dice, scope: Scope) -> str:
    """Of any JSON type. It cannot be compared or sorted."""
    template = pick(dice, dice.rng.choice((JSON_CONSTRUCTORS, JSONB_CONSTRUCTORS)))
    return template.format(x=argument(dice, scope).sql, y=argument(dice, scope).sql)


def scalar(dice: Dice, scope: Scope) -> Expr:
    if dice.chance(0.4):
        return Expr(f"{document(dice, scope)}::text", k.TEXT, 2)
    x, y = argument(dice, scope), argument(dice, scope)
    sql = pick(dice, JSONB_CONSTRUCTORS).format(x=x.sql, y=y.sql)
    if dice.chance(0.5):
        template, kind = pick(dice, READERS)
        return Expr(template.format(j=sql), kind, 1)
    if x.kind.is_exact and y.kind.is_exact:
        return Expr(sql, k.JSONB, 2)
    return Expr(f"{sql}::text", k.TEXT, 2)  # as jsonb, 1.0 would equal 1.00


def aggregate(dice: Dice, scope: Scope, over: str) -> Expr:
    x = argument(dice, scope)
    key = f"ROW({argument(dice, scope).sql})::text"  # never null, and of the default collation
    if over or dice.chance(0.5):
        template, kind = pick(dice, UNORDERED)
        return Expr(template.format(x=x.sql, key=key, over=over), kind, 2)
    order = x.sql if x.kind.is_exact else f"ROW({x.sql})::text"
    sql = pick(dice, ORDERED).format(x=x.sql, key=key, order=order)
    return Expr(f"md5({sql}::text)", k.TEXT, 2)
