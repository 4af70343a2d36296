"""What every generator of SQL shares: typed expressions, and the source of its choices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from random import Random

from kinds import Kind


class Feature(Enum):
    ROWS = "whole rows or records"
    JSON = "JSON constructors"
    EXTENSIONS = "extension types"
    OWN = "functions, operators and aggregates of the user"
    GUARDS = "guarded errors"
    LARGE = "large tables"
    NARROWING = "narrowing inserts"
    SAMPLES = "TABLESAMPLE"
    LOOKUPS = "lookups in a broadcast"
    CORRELATED = "correlated subqueries"
    LATERAL = "LATERAL subqueries"
    LATERAL_FUNCTIONS = "LATERAL functions"
    SHARED = "shared WITH queries"
    FIRST_PAGE = "first pages"
    FIRST_GROUPS = "first groups"
    SKIPPING = "subqueries that skip a level"
    STATES = "aggregates that pass states"
    UNSHIPPED = "volatile filters"
    HINTS = "hints"


@dataclass(frozen=True)
class Expr:
    sql: str
    kind: Kind
    spread: float = 3  # one row in this many matches a typical value
    is_key: bool = False  # a distribution column
    is_stored: bool = False  # as a table has it: no constant, and not one of several equal values
    whole: Expr | None = None  # the row that it is a column of

    @property
    def is_printable(self) -> bool:
        """Its text is the same under every plan."""
        return self.kind.is_exact or self.is_stored


Scope = Sequence[Expr]


def stored(scope: Scope, *kinds: Kind) -> list[Expr]:
    return [x for x in scope if x.is_stored and x.kind in kinds]


class Dice:
    def __init__(self, rng: Random, version: int) -> None:
        self.rng = rng
        self.version = version  # PostgreSQL's major one
        self.themes: set[Feature] = set()  # that this query may have
        self.notes: list[tuple[Feature, str]] = []

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def wants(self, feature: Feature, probability: float) -> bool:
        return feature in self.themes and self.chance(probability)

    def some(self, scope: Scope, most: int) -> list[Expr]:
        return self.rng.choices(scope, k=self.rng.randint(1, most))

    def note(self, feature: Feature, sql: str) -> str:
        self.notes.append((feature, sql))
        return sql

    def noted(self, feature: Feature, x: Expr) -> Expr:
        self.note(feature, x.sql)
        return x

    def features(self, statement: str) -> set[Feature]:
        """Much of what is generated is thrown away, so look for what was kept."""
        return {feature for feature, sql in self.notes if sql in statement}
