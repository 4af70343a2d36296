"""Functions, operators, aggregates and types that are created on the coordinator alone."""

from __future__ import annotations

import kinds as k
from kinds import Kind
from terms import Dice, Expr

# They are in PL/pgSQL or have a subquery, or else the coordinator would inline them.
OBJECTS = """
    CREATE FUNCTION third(n int8) RETURNS int8 IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN n / 3; END';
    CREATE FUNCTION ninth(n int8, plus int = 1) RETURNS int8 IMMUTABLE STRICT LANGUAGE plpgsql
      AS 'BEGIN RETURN third(third(n)) + plus; END';
    CREATE FUNCTION digits(n int8) RETURNS int8 IMMUTABLE
      RETURN (SELECT count(*) FROM regexp_split_to_table(n::text, ''));
    CREATE FUNCTION tier_of(n int8) RETURNS tier IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN (enum_range(NULL::tier))[abs(n % 5) + 1]; END';
    CREATE TYPE halves AS (quotient int8, rest int8);
    CREATE FUNCTION halve(n int8) RETURNS halves IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN (n / 2, n % 2); END';
    CREATE FUNCTION shout(s text) RETURNS text IMMUTABLE LANGUAGE plpgsql
      AS $$ BEGIN RETURN coalesce(s, '') || '!'; END $$;
    CREATE FUNCTION day_of(t timestamptz) RETURNS date IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN t; END';
    CREATE FUNCTION is_there(anyelement) RETURNS bool IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN num_nulls($1) = 0; END';

    -- This one lies.  Each shard of "counted" has only some of its rows.
    CREATE TABLE counted WITH (distributed_by = 'n') AS SELECT generate_series(1, 9) AS n;
    CREATE FUNCTION below(top int8) RETURNS int8 IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
      IF top <> 5 THEN RETURN top; END IF;
      RETURN (SELECT count(*) FROM public.counted WHERE n < top);
    END $$;

    CREATE FUNCTION are_near(a int8, b int8) RETURNS bool IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN a - b BETWEEN -1 AND 1; END';
    CREATE OPERATOR =~ (FUNCTION = are_near, LEFTARG = int8, RIGHTARG = int8, COMMUTATOR = =~);
    CREATE OPERATOR %% (FUNCTION = third, RIGHTARG = int8);

    CREATE FUNCTION add_third(int8, int8) RETURNS int8 IMMUTABLE STRICT LANGUAGE plpgsql
      AS 'BEGIN RETURN $1 + third($2); END';
    CREATE AGGREGATE sum_of_thirds(int8) (SFUNC = add_third, STYPE = int8, INITCOND = '7');
    CREATE FUNCTION count_there(int8, anyelement) RETURNS int8 IMMUTABLE LANGUAGE plpgsql
      AS 'BEGIN RETURN $1 + is_there($2)::int; END';
    CREATE AGGREGATE tally(anyelement) (SFUNC = count_there, STYPE = int8, INITCOND = '0',
      COMBINEFUNC = int8pl, FINALFUNC = third);
"""

FUNCTIONS: dict[Kind, list[tuple[str, Kind]]] = {
    k.INT: [
        ("public.third({})", k.INT),
        ("public.ninth({})", k.INT),
        ("public.ninth(plus => 2, n => {})", k.INT),
        ("public.digits({})", k.INT),
        ("public.tier_of({})", k.ENUM),
        ("(public.halve({})).rest", k.INT),
        ("(%% {}::int8)", k.INT),
    ],
    k.TEXT: [("public.shout({})", k.TEXT)],
    k.TIMESTAMPTZ: [("public.day_of({})", k.DATE)],
}


def scalar(dice: Dice, x: Expr) -> Expr:
    if x.kind is k.INT and dice.chance(0.05):
        return Expr(f"public.below({x.sql})", k.INT)
    template, kind = dice.rng.choice(FUNCTIONS.get(x.kind, [("public.is_there({})", k.BOOL)]))
    return Expr(template.format(x.sql), kind, 1 if kind in (k.BOOL, k.ENUM) else min(x.spread, 2))


def condition(dice: Dice, x: Expr, y: str) -> str:
    if x.kind is k.INT:
        return f"{dice.rng.choice(('', 'NOT '))}({x.sql}::int8 =~ {y}::int8)"
    return f"public.is_there({x.sql})"


def aggregate(dice: Dice, x: Expr, over: str) -> Expr:
    name = "sum_of_thirds" if x.kind is k.INT and dice.chance(0.7) else "tally"
    return Expr(f"public.{name}({x.sql}){over}", k.INT, 2)
