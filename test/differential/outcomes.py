"""Runs a statement that may write or fail, and compares what came of it."""

from __future__ import annotations

import io
import re
from collections import Counter
from dataclasses import dataclass, field

import psycopg2

from cluster import Row, Session
from topics import Topic

Cause = tuple[str, str]  # of an error: its SQLSTATE and its table
PARTITION = re.compile(r"_part\d")


@dataclass(frozen=True)
class Statement:
    sql: str
    topics: frozenset[Topic] = frozenset()
    rivals: frozenset[Cause] = frozenset()  # errors of which the order of the rows picks one
    is_ordered: bool = False
    data: str = ""  # for COPY FROM STDIN
    source: str = ""  # the definition of what it executes or calls

    def __str__(self) -> str:
        data = self.data and f"\n{self.data}\\."
        return f"{self.source and f'/* {self.source} */ '}{self.sql};{data}"


@dataclass(frozen=True)
class Outcome:
    tag: str = ""
    rows: list[Row] = field(default_factory=list)
    sqlstate: str = ""
    table: str = ""
    constraint: str = ""
    column: str = ""
    message: str = ""

    @property
    def cause(self) -> Cause:
        return self.sqlstate, PARTITION.sub("", self.table)

    @property
    def names(self) -> str:
        return f"table {self.table!r}, constraint {self.constraint!r}, column {self.column!r}"

    def __str__(self) -> str:
        return f"{self.sqlstate} {self.message}" if self.sqlstate else self.tag


def execute(session: Session, statement: Statement) -> Outcome:
    try:
        with session.cursor() as cursor:
            if statement.data:
                cursor.copy_expert(statement.sql, io.StringIO(statement.data))
                return Outcome(f"COPY {cursor.rowcount}")
            cursor.execute(statement.sql)
            return Outcome(cursor.statusmessage, cursor.fetchall() if cursor.description else [])
    except psycopg2.Error as error:
        if session.closed:
            raise
        return Outcome(
            sqlstate=error.pgcode or "?",
            table=error.diag.table_name or "",
            constraint=error.diag.constraint_name or "",
            column=error.diag.column_name or "",
            message=error.diag.message_primary or str(error),
        )


def row_difference(expected: list[Row], got: list[Row]) -> str | None:
    missing, extra = Counter(expected) - Counter(got), Counter(got) - Counter(expected)
    if not missing and not extra:
        return None
    return (
        f"{len(got)} rows for {len(expected)}; "
        f"missing {list(missing)[:4]!s:.400}, extra {list(extra)[:4]!s:.400}"
    )


def error_difference(statement: Statement, expected: Outcome, got: Outcome) -> str | None:
    are_rivals = {expected.cause, got.cause} <= statement.rivals
    if expected.cause != got.cause and are_rivals:
        return None
    if expected.sqlstate != got.sqlstate:
        if not got.sqlstate:
            return f"success, for {expected.sqlstate}"
        kind = re.sub(r'"[^"]*"', '"..."', str(got))
        return f"{kind}, for {expected.sqlstate or 'success'}\n{got.message}"
    names = expected.names, got.names
    if are_rivals:  # the same fault, in rows of two partitions
        names = PARTITION.sub("", names[0]), PARTITION.sub("", names[1])
    if names[0] != names[1]:
        return f"{got.sqlstate} with other names\n{names[1]}; for {names[0]}"
    return None


def difference(statement: Statement, expected: Outcome, got: Outcome) -> str | None:
    """Its first line is the kind of failure."""
    if expected.sqlstate or got.sqlstate:
        return error_difference(statement, expected, got)
    if rows := row_difference(expected.rows, got.rows):
        return f"wrong rows of {expected.tag}\n{rows}"
    if expected.tag != got.tag:
        return f"the tag {got.tag}, for {expected.tag}"
    if statement.is_ordered and expected.rows != got.rows:
        return f"wrong order of {expected.tag}\n{got.rows!s:.400} for {expected.rows!s:.400}"
    return None
