"""Random MERGE statements, with the clauses that the server's version has."""

from __future__ import annotations

from clauses import LANES, Clauses
from operands import Scope
from topics import Write
from twins import COLUMNS, Twin, values_list
from world import IDS, random_row

MATCHED, NOT_MATCHED, NOT_BY_SOURCE = "MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"
SCOPES = {MATCHED: ("x", "y"), NOT_MATCHED: ("y",), NOT_BY_SOURCE: ("x",)}


class Merges(Clauses):
    def merge_source(self, table: Twin) -> str:
        """No two of its rows have the same id."""
        if self.lane is None and self.chance(0.2):
            ids = self.rng.sample(range(IDS), self.rng.randint(2, 8))
            rows = values_list([random_row(self.rng, self.world.tally, id_) for id_ in ids])
            columns = "id::int, r::int, a::int, b::int, t, 3 AS g"
            return f"(SELECT {columns} FROM (VALUES {rows}) v ({COLUMNS})) y"
        source = self.source(self.source_for(table), unique=True)
        if self.lane is not None:
            return f"(SELECT * FROM {source} WHERE id % {LANES} = {self.lane}) y"
        if self.chance(0.4):
            return f"(SELECT * FROM {source} WHERE {self.condition(['y'])}) y"
        return source

    def merge_action(self, table: Twin, verb: str, scope: Scope, by_r: bool = False) -> str:
        """With by_r, a new row gets the r of its source."""
        if verb == "DO NOTHING":
            self.topics.add(Write.MERGE_NOTHING)
            return verb
        self.aim(table, verb)
        self.topics.add(Write(f"MERGE with {verb}"))
        if verb == "DELETE":
            return verb
        if verb == "UPDATE":
            return f"UPDATE SET {self.assignments(table, scope, self.free_keys(table, 0.1))}"
        if table.has_key:
            self.rivals.add(("23505", table.name))
        elif self.lane is None and self.chance(0.05):
            return "INSERT DEFAULT VALUES"
        columns = [column for column in ("r", "a", "b", "t") if self.chance(0.8)]
        values = ["DEFAULT" if self.chance(0.1) else self.value(table, c, scope) for c in columns]
        if by_r and "r" in columns:
            values[0] = "y.r"
        return f"INSERT ({', '.join(['id', *columns])}) VALUES ({', '.join(['y.id', *values])})"

    def when(self, table: Twin, kind: str, verbs: list[str], guard: str, by_r: bool) -> list[str]:
        """Only the last clause of a kind may lack a condition."""
        scope, clauses = SCOPES[kind], []
        if kind == NOT_MATCHED and self.world.version >= 17 and self.chance(0.3):
            kind += " BY TARGET"
        for left in reversed(range(self.rng.choice((1, 1, 2, 3)))):
            verb = "DO NOTHING" if self.chance(0.12) else self.rng.choice(verbs)
            is_narrow = left or self.chance(0.9 if verb == "DELETE" else 0.3)
            condition = f" AND {self.condition(scope)}" if is_narrow else ""
            action = self.merge_action(table, verb, scope, by_r)
            clauses.append(f"WHEN {kind}{condition}{guard} THEN {action}")
        return clauses

    def merge_returning(self) -> str:
        if self.lane is not None:
            return " RETURNING x.*"
        if self.world.version < 17 or self.chance(0.5):
            return ""
        self.topics |= {Write.RETURNING, Write.MERGE_RETURNING}
        outputs = ["x.*", "merge_action(), x.*, y.id", "y.*, x.g"]
        if self.world.version >= 18 and self.chance(0.4):
            self.topics.add(Write.OLD_NEW)
            outputs = ["merge_action(), old.*, new.*"]
        return f" RETURNING {self.rng.choice(outputs)}"

    def merge(self, table: Twin) -> str:
        """For a table without a census."""
        self.topics.add(Write.MERGE)
        if self.lane is not None:
            self.topics.add(Write.MERGE_IN_WITH)
        on, is_by_id = "x.id = y.id", self.lane is not None or self.chance(0.6)
        if not is_by_id:
            on = self.rng.choice(
                ("x.a = y.id", "x.b = y.id", f"{on} AND {self.comparison(SCOPES[MATCHED])}")
            )
        by_r = table.is_partitioned and self.lane is None and is_by_id and self.chance(0.6)
        if by_r:  # each source row then names the partition of its match
            on, is_by_id = f"{on} AND x.r = y.r", False

        kinds = [MATCHED, NOT_MATCHED] + [NOT_BY_SOURCE] * (self.world.version >= 17)
        kinds = self.rng.sample(kinds, self.rng.choice((1, 2, 2, len(kinds))))
        changes, guards = ["UPDATE", "UPDATE", "DELETE"], {NOT_BY_SOURCE: self.in_lane("x")}
        if NOT_BY_SOURCE in kinds:
            self.topics.add(Write.BY_SOURCE)
        if NOT_MATCHED in kinds and table.has_key and not is_by_id:
            if table.has_strict_key:  # an insert could take the key that a delete frees
                changes = ["UPDATE"]
            if self.chance(0.8):
                guards[NOT_MATCHED] = f" AND y.id NOT IN (SELECT id FROM {table.name})"

        clauses = []
        for kind in kinds:
            verbs = ["INSERT"] if kind == NOT_MATCHED else changes
            clauses += self.when(table, kind, verbs, guards.get(kind, ""), by_r)
        name = self.target(table) if self.world.version >= 17 else table.name
        if name != table.name and table.has_not_null:  # through a view, DEFAULT is null
            self.rivals.add(("23502", table.name))
        using = f"USING {self.merge_source(table)} ON {on}"
        return f"MERGE INTO {name} x {using} {' '.join(clauses)}{self.merge_returning()}"

    def merge_twice(self, _: Twin) -> str:
        """It fails if a row has two partners, whichever comes first, as no trigger skips one."""
        table = self.pick([t for t, triggers in self.world.triggers.items() if not triggers])
        self.topics.add(Write.MERGE)
        self.rivals.add(("21000", ""))
        source = self.source(self.source_for(table), unique=False)
        action = self.merge_action(table, self.rng.choice(("UPDATE", "DELETE")), ("x", "y"))
        on = f"x.id = y.{self.rng.choice('ab')}"
        return f"MERGE INTO {table.name} x USING {source} ON {on} WHEN MATCHED THEN {action}"
