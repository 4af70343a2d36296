"""Functions and prepared statements with random bodies, which a round runs again and again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from changes import Changes
from outcomes import Cause, Statement
from topics import Topic, Write
from twins import COLUMNS
from world import IDS, World, function

PARAMETERS = ("$1", "$2")
# Which of its possible errors a statement meets first must make no difference.
HANDLER = (
    "EXCEPTION WHEN integrity_constraint_violation OR raise_exception OR cardinality_violation "
    "OR insufficient_privilege OR with_check_option_violation THEN"
)


@dataclass(frozen=True)
class Routine:
    definition: Sequence[str]
    invocation: str  # without the arguments
    topics: frozenset[Topic]
    rivals: frozenset[Cause]
    is_ordered: bool = False

    def call(self, rng: Random) -> Statement:
        sql = f"{self.invocation}({rng.randrange(IDS)}, {rng.randrange(IDS)})"
        return Statement(sql, self.topics, self.rivals, self.is_ordered, source=self.definition[0])


def prepared(rng: Random, world: World, name: str) -> Routine:
    body = Changes(rng, world, PARAMETERS).anything()
    definition = [f"PREPARE {name} (int, int) AS {body.sql}"]
    return Routine(definition, f"EXECUTE {name}", body.topics, body.rivals, body.is_ordered)


class Body:
    def __init__(self, rng: Random, world: World) -> None:
        self.rng, self.world = rng, world
        self.topics: set[Topic] = set()
        self.rivals: set[Cause] = set()

    def sql(self, parameters: Sequence[str] = PARAMETERS) -> str:
        statement = Changes(self.rng, self.world, parameters).anything()
        self.topics |= statement.topics
        self.rivals |= statement.rivals
        return statement.sql

    def counted(self, parameters: Sequence[str] = PARAMETERS) -> str:
        sql = self.sql(parameters)
        if sql.startswith(("SELECT", "WITH")) or "RETURNING" in sql:
            return f"FOR item IN {sql} LOOP total := total + 1; END LOOP;"
        return f"{sql}; GET DIAGNOSTICS done = ROW_COUNT; total := total + done;"

    def plpgsql(self) -> str:
        roll = self.rng.random()
        if roll < 0.5:
            return self.counted()
        if roll < 0.65:
            table = self.rng.choice(self.world.targets).name
            rows = f"SELECT * FROM {table} WHERE id >= $1 ORDER BY {COLUMNS} LIMIT 3"
            return f"FOR line IN {rows} LOOP {self.counted(['line.id'])} END LOOP;"
        self.topics.add(Write.EXCEPTION)
        attempt = f"{self.counted()} IF $2 % 3 = 0 THEN RAISE 'undo'; END IF;"
        return f"BEGIN {attempt} {HANDLER} total := -1; {self.counted()} END;"


def stored(rng: Random, world: World, name: str) -> Routine:
    body, count = Body(rng, world), rng.randint(1, 2)
    result = f"(SELECT sum(b)::int FROM {rng.choice(world.tables).name})"
    if rng.random() < 0.4:
        body.topics.add(Write.SQL)
        text = f"sql AS $$ {'; '.join(body.sql() for _ in range(count))}; SELECT {result} $$"
    else:
        body.topics.add(Write.PLPGSQL)
        text = (
            "plpgsql AS $$ DECLARE total int := 0; done int; item record; line record; BEGIN "
            f"{' '.join(body.plpgsql() for _ in range(count))} "
            f"RETURN 1000 * {result} + total; END $$"
        )
    is_definer = rng.random() < 0.25
    if is_definer:
        body.topics.add(Write.DEFINER)
    definition = function(name, f"{'SECURITY DEFINER ' * is_definer}LANGUAGE {text}", "int, int")
    return Routine(definition, f"SELECT {name}", frozenset(body.topics), frozenset(body.rivals))
