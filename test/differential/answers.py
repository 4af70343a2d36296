"""Runs a query in one of the ways that applications do, and compares answers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from psycopg2.extensions import new_type, register_type

from cluster import Row, Session, run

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
    """Only values of the case-blind collation start with N."""
    return "n" + text[1:] if text.startswith("N") else text


def interval_hours(text: str) -> int:
    hours = {" year": 8640, " mon": 720, " day": 24, ":": 1}
    return sum(int(n) * hours[unit] for n, unit in re.findall(r"(\d+)( year| mon| day|:)", text))


# By type OID: makes values that PostgreSQL calls equal, equal here too.
CANONICAL: dict[tuple[int, ...], Callable[[str], object]] = {
    (700, 701, 1700): number,
    (25,): fold_case,
    (1042,): str.rstrip,
    (1186,): interval_hours,
    (17, 1007, 1082, 1114, 1184, 3802, 3904): str,
}


def use_canonical_values(session: Session) -> None:
    def caster(convert: Callable[[str], object]) -> Callable[..., object]:
        return lambda text, _cursor: None if text is None else convert(text)

    for oids, convert in CANONICAL.items():
        register_type(new_type(oids, "canonical", caster(convert)), session)


@dataclass(frozen=True)
class Case:
    sql: str  # statements, of which the last returns the rows
    explain: str
    sorted_on: int

    def run(self, session: Session, settings: str, explain: bool = False) -> list[Row]:
        try:
            return run(session, f"BEGIN; {settings} {self.explain if explain else self.sql}")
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
