"""Runs a query in one of the ways that applications do, and compares answers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import psycopg2
from psycopg2.extensions import new_type, register_type

from cluster import Row, Session, run
from terms import Feature

EMPTY_RESULT = "CREATE TEMP TABLE result AS {query} WITH NO DATA;"

# Statements that end by returning the query's rows. The first three keep their order.
FORMS = {
    "select": "{query}",
    "prepared": """DEALLOCATE ALL; SET LOCAL plan_cache_mode = force_generic_plan;
        PREPARE q{types} AS {query}; EXECUTE q{values}""",
    "cursor": "DECLARE c CURSOR FOR {query}; FETCH ALL c",
    "create table": "CREATE TEMP TABLE result AS {query}; TABLE result",
    "materialized view": "CREATE MATERIALIZED VIEW result AS {query}; TABLE result",
    "insert": EMPTY_RESULT + "INSERT INTO result {query}; TABLE result",
    "copy": EMPTY_RESULT + "COPY ({query}) TO '{file}'; COPY result FROM '{file}'; TABLE result",
    "plpgsql": EMPTY_RESULT
    + """DO $do$ DECLARE r result; BEGIN
            FOR r IN {query} LOOP INSERT INTO result SELECT r.*; END LOOP;
        END $do$; TABLE result""",
}
ORDERED_FORMS = list(FORMS)[:3]


def number(text: str) -> object:
    return text if text == "NaN" else Decimal(text)


def fold_case(text: str) -> str:
    """Only values of the case-blind collation and of citext start with N."""
    return "n" + text[1:] if text.startswith("N") else text


# In every IntervalStyle: years, months, days and hours.
INTERVAL_FIELDS = {
    r"(\d+)(?: year|Y|-)": 8640,
    r"(\d+)(?: mon|M)": 720,
    r"\d-(\d+)": 720,
    r"(\d+)(?: day|D| \+?\d+:)": 24,
    r"(\d+)(?: hour|H|:\d+:)": 1,
}


def interval_hours(text: str) -> int:
    fields = INTERVAL_FIELDS.items()
    return sum(int(n) * hours for pattern, hours in fields for n in re.findall(pattern, text))


# By type OID: makes values that PostgreSQL calls equal, equal here too.
CANONICAL: dict[tuple[int, ...], Callable[[str], object]] = {
    (700, 701, 1700): number,
    (25,): fold_case,
    (1042,): str.rstrip,
    (1186,): interval_hours,
    (17, 114, 1007, 1015, 1082, 1114, 1184, 3802, 3904): str,
}


def use_canonical_values(session: Session) -> None:
    def caster(convert: Callable[[str], object]) -> Callable[..., object]:
        return lambda text, _cursor: None if text is None else convert(text)

    citext = tuple(
        oid for (oid,) in run(session, "SELECT oid FROM pg_type WHERE typname = 'citext'")
    )
    for oids, convert in (CANONICAL | ({citext: fold_case} if citext else {})).items():
        register_type(new_type(oids, "canonical", caster(convert)), session)


@dataclass(frozen=True)
class Case:
    sql: str  # statements, of which the last returns the rows
    explain: str  # the same, with "EXPLAIN ()" before the query
    sorted_on: int
    features: set[Feature]
    right_errors: tuple[str, ...] = ()  # SQLSTATEs that count as an answer

    def answer(self, session: Session, settings: str) -> list[Row]:
        try:
            return self.run(session, settings + self.sql)
        except psycopg2.Error as error:
            if error.pgcode not in self.right_errors:
                raise
            return [("SQLSTATE", error.pgcode)]

    def plan(self, session: Session, settings: str, options: str) -> list[str]:
        sql = self.explain.replace("EXPLAIN ()", f"EXPLAIN ({options})")
        return [line for (line,) in self.run(session, settings + sql)]

    @staticmethod
    def run(session: Session, sql: str) -> list[Row]:
        try:
            return run(session, f"BEGIN; {sql}")
        finally:
            if not session.closed:
                run(session, "ROLLBACK")

    def difference(self, expected: list[Row], got: list[Row]) -> str | None:
        missing, extra = Counter(expected) - Counter(got), Counter(got) - Counter(expected)
        if missing or extra:
            return (
                f"wrong rows\n{len(got)} rows for {len(expected)}; "
                f"missing {list(missing)[:3]!s:.300}, extra {list(extra)[:3]!s:.300}"
            )
        if any(a[: self.sorted_on] != b[: self.sorted_on] for a, b in zip(expected, got)):
            return "wrong order"
        return None
