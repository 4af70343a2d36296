"""The tables, views, triggers and functions of a round of the write mode."""

from __future__ import annotations

from dataclasses import replace
from random import Random

from cluster import Row
from triggers import Trigger, random_triggers
from twins import OWNER, USER, Twin

IDS = 60  # every id is below this, or null
TRIGGER_COUNTS = {"keyed": (0,), "secured": (0,), "deferred": (0,), "watched": (2, 3, 4)}

# For each table. The name tells the volatility and the language.
READER = "SELECT (count(*) + coalesce(sum(b), 0))::int % 50 FROM {table} WHERE id = $1 OR a = $1"
READERS = {
    "stable_sql": f"STABLE LANGUAGE sql AS $$ {READER} $$",
    "stable_plpgsql": f"STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN ({READER}); END $$",
    "stable_definer": f"STABLE SECURITY DEFINER LANGUAGE sql AS $$ {READER} $$",
    "volatile_sql": f"LANGUAGE sql AS $$ {READER} $$",
    "volatile_plpgsql": f"LANGUAGE plpgsql AS $$ BEGIN RETURN ({READER}); END $$",
    "volatile_row": "LANGUAGE sql AS $$ SELECT max(b) FROM {table} WHERE id = $1 $$",
}

# For each table. Calls of one of these may come in any order, and return the same sum.
WRITERS = {
    "bump": """LANGUAGE sql AS $$ UPDATE {table} SET b = (b + 1) % 50 WHERE id = $1;
        SELECT sum(b)::int FROM {table} WHERE id = $1 $$""",
    "drop": """LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM {table} WHERE id = $1; RETURN FOUND::int; END $$""",
    "put_catching": """LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO {table} (id, a) VALUES ($1, $1); RETURN 1;
        EXCEPTION WHEN unique_violation THEN
        UPDATE {table} SET b = (b + 1) % 50 WHERE id = $1; RETURN 0; END $$""",
}

# These return their argument, and write only what no function reads during a statement.
EFFECTS = {
    "note": "LANGUAGE sql AS $$ INSERT INTO trail (id, a) VALUES (2, $1 % 50); SELECT $1 $$",
    "add_definer": """SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
        UPDATE tally SET b = (b + 1) % 50 WHERE id = $1 % 4; RETURN $1; END $$""",
    "note_catching": """LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO trail (id, a) VALUES (3, $1 % 50); PERFORM 1 / ($1 % 2); RETURN $1;
        EXCEPTION WHEN division_by_zero THEN RETURN $1; END $$""",
}


def function(name: str, rest: str, arguments: str = "int") -> list[str]:
    create = f"CREATE FUNCTION {name}({arguments}) RETURNS int {rest}"
    return [create, f"ALTER FUNCTION {name} OWNER TO {OWNER}"]


def random_table(rng: Random, name: str, placement: str, has_key: bool) -> Twin:
    distributed_by = "id" if has_key else rng.choice(("id", "id", "r"))
    return Twin(name, placement, distributed_by, has_key, *(rng.random() < 0.6 for _ in range(4)))


def random_row(rng: Random, table: Twin, id_: int) -> Row:
    has_id = table.has_key or rng.random() < 0.95
    a = rng.randrange(50) if rng.random() < 0.9 else None
    t = rng.choice(("x", "yy", "a b", "", None))
    return id_ if has_id else None, rng.randrange(3), a, rng.randrange(50), t


def random_rows(rng: Random, table: Twin, count: int) -> list[Row]:
    rows = [random_row(rng, table, id_) for id_ in rng.sample(range(IDS), count)]
    if table.has_key:
        return rows
    return rows + rows[:2] + [random_row(rng, table, row[0] or 0) for row in rows[2:4]]


class World:
    def __init__(self, rng: Random, version: int) -> None:
        self.version = version
        self.deferred = replace(random_table(rng, "deferred", "hash", True), is_deferrable=True)
        self.targets = [
            random_table(rng, "keyed", "hash", True),
            random_table(rng, "heap", "hash", False),
            random_table(rng, "watched", "hash", rng.random() < 0.6),
            random_table(rng, "parted", rng.choice(("range", "list")), rng.random() < 0.6),
            random_table(rng, "copied", "replicated", rng.random() < 0.6),
            random_table(rng, "home", "local", rng.random() < 0.6),
            replace(random_table(rng, "secured", "hash", rng.random() < 0.6), has_policy=True),
            self.deferred,
        ]
        placements = ("hash", "hash", "hash", "replicated", "local")
        self.trail = Twin("trail", rng.choice(placements))
        self.tally = Twin("tally", rng.choice(placements), has_key=True)
        self.tables = [*self.targets, self.trail, self.tally]

        self.triggers: dict[Twin, list[Trigger]] = {}
        for table in self.targets:
            counts = TRIGGER_COUNTS.get(table.name, (0, 0, 1, 2))
            other = rng.choice([t for t in self.targets if t is not table])
            self.triggers[table] = random_triggers(rng, rng.choice(counts), table.name, other.name)

        self.contents = {t.name: random_rows(rng, t, rng.randint(10, 25)) for t in self.targets}
        self.contents["tally"] = [(id_, 0, 0, 0, "") for id_ in range(4)]

    def fired(self, table: Twin, event: str) -> list[Trigger]:
        return [trigger for trigger in self.triggers[table] if event in trigger.events]

    def has_census(self, table: Twin) -> bool:
        """What it counts depends on the order, unless all rows are treated alike."""
        return any(trigger.action.name == "census" for trigger in self.triggers[table])

    def script(self) -> list[str]:
        script = []
        for table in self.tables:
            name = table.name
            script += [
                f"CREATE VIEW {name}_view AS SELECT * FROM {name}",
                f"ALTER VIEW {name}_view OWNER TO {OWNER}",
                f"CREATE VIEW {name}_checked AS SELECT * FROM {name} "
                "WHERE coalesce(a, 0) % 6 <> 5 WITH CHECK OPTION",
                f"GRANT ALL ON {name}, {name}_view, {name}_checked TO {OWNER}, {USER}",
            ]
            for kind, rest in (READERS | (WRITERS if table in self.targets else {})).items():
                script += function(f"{kind}_{name}", rest.format(table=name))
        for name, rest in EFFECTS.items():
            script += function(name, rest)
        for triggers in self.triggers.values():
            script += [line for trigger in triggers for line in trigger.definition]
        return script
