"""The parts that statements which write have in common: target, source, SET and RETURNING."""

from __future__ import annotations

from collections.abc import Sequence

from operands import Operands, Scope
from outcomes import Statement
from topics import Write
from twins import COLUMNS, Twin

LANES = 3  # the parts of a WITH keep to ids of one remainder each, so that no two meet in a row
# Has the columns of a table, and a unique id that does not place its rows.
GROUPS = (
    "SELECT a AS id, min(r) AS r, max(id) AS a, count(*)::int % 50 AS b, max(t) AS t, min(g) AS g "
    "FROM {} WHERE a IS NOT NULL GROUP BY a"
)
VERSIONS = (
    "RETURNING old.*, new.*",
    "RETURNING x.id, old.b, new.b - old.b, old IS NULL, new IS NULL",
    "RETURNING WITH (OLD AS o, NEW AS n) o.id, n.id, o.t, n.g",
)


class Clauses(Operands):
    lane: int | None = None
    is_ordered = False
    data = ""
    join_share = 0.35  # of updates and deletes; at 1, inserts read a table too

    def statement(self, sql: str) -> Statement:
        topics, rivals = frozenset(self.topics), frozenset(self.rivals)
        return Statement(sql, topics, rivals, self.is_ordered, self.data)

    def aim(self, table: Twin, event: str) -> None:
        if self.lane is None:
            self.settled = [other for other in self.world.targets if other is not table]
        if table.is_distributed:
            self.topics.add(Write.DISTRIBUTED)
        if table.is_partitioned:
            self.topics.add(Write.RANGE if table.placement == "range" else Write.LIST)
        if table.has_policy:
            self.topics.add(Write.ROW_SECURITY)
            if event != "DELETE":
                self.rivals.add(("42501", ""))
        for trigger in self.world.fired(table, event):
            self.topics |= trigger.topics
            if trigger.action.name == "refuse":
                self.rivals.add(("P0001", table.name))

    def target(self, table: Twin) -> str:
        if not self.chance(0.06):
            return self.relation(table)
        self.topics.add(Write.CHECK_OPTION)
        self.rivals |= {("44000", ""), ("55000", "")}  # the latter for an upsert's other row
        return f"{table.name}_checked"

    def in_lane(self, alias: str) -> str:
        return "" if self.lane is None else f" AND {alias}.id % {LANES} = {self.lane}"

    def source(self, table: Twin, unique: bool) -> str:
        """Rows called y, if need be with a different id each."""
        name = self.relation(table)
        if self.chance(0.15):
            self.topics.add(Write.GROUPED)
            return f"({GROUPS.format(name)}) y"
        if unique and not table.has_unique_id:
            rows = f"DISTINCT ON (id) * FROM {name} WHERE id IS NOT NULL ORDER BY {COLUMNS}"
            return f"(SELECT {rows}) y"
        if table is self.world.trail or self.chance(0.1):
            return f"(SELECT * FROM {name} ORDER BY {COLUMNS} LIMIT {self.rng.randint(1, 20)}) y"
        return f"{name} y"

    def returning(self, table: Twin, scope: Scope) -> str:
        if self.lane is not None:
            return " RETURNING x.*"
        if not self.chance(0.4):
            return ""
        self.topics.add(Write.RETURNING)
        if self.world.version >= 18 and self.chance(0.3):
            self.topics.add(Write.OLD_NEW)
            return f" {self.rng.choice(VERSIONS)}"
        if table.has_unique_id and self.calls_functions and self.chance(0.1):
            own_row = self.call(f"volatile_row_{table.name}", "x.id", Write.READS_TARGET)
            return f" RETURNING x.id, {own_row}, {self.stable(table, 'x.id')}"
        if self.chance(0.5):
            return " RETURNING x.*"
        return f" RETURNING x.id, x.g, {self.number(scope, once=True)}"

    def note_key_change(self, table: Twin, column: str) -> None:
        if table.is_distributed and column == table.distributed_by:
            self.topics.add(Write.KEY_CHANGE)
        if table.is_partitioned and column == "r":  # a move also fires these triggers
            self.topics.add(Write.PARTITION_CHANGE)
            self.aim(table, "DELETE")
            self.aim(table, "INSERT")
        if table.has_key and column in table.key.split(", "):
            self.rivals.add(("23505", table.name))

    def free_keys(self, table: Twin, share: float) -> list[str]:
        """Now and then a column that may place a row, and that can take any value in any order."""
        strict = table.key.split(", ") if table.has_strict_key else []
        free = [column for column in ("id", "r") if column not in strict]
        if not free or self.lane is not None or self.world.has_census(table):
            return []
        return [self.rng.choice(free)] if self.chance(share) else []

    def assignments(self, table: Twin, scope: Scope, keys: Sequence[str] = ()) -> str:
        columns = [*keys, *self.rng.sample(("a", "b", "t"), self.rng.choice((1, 1, 2, 3)))]
        for key in keys:
            self.note_key_change(table, key)
        # In a MERGE, PostgreSQL itself fails with two of these, or with one and partitions.
        is_risky = Write.MERGE in self.topics and (
            Write.MULTI_SET in self.topics or table.is_partitioned
        )
        if not self.is_simple and not keys and not is_risky and self.chance(0.1):
            self.topics.add(Write.MULTI_SET)
            return f"(a, b) = {self.subquery('max(s.a) % 50, count(*) % 50', scope)}"
        values = ["DEFAULT" if self.chance(0.05) else self.value(table, c, scope) for c in columns]
        if table.has_not_null and ("b", "DEFAULT") in zip(columns, values):  # null, through a view
            self.rivals.add(("23502", table.name))
        if len(columns) > 1 and self.chance(0.3):
            self.topics.add(Write.MULTI_SET)
            return f"({', '.join(columns)}) = ({', '.join(values)})"
        return ", ".join(f"{column} = {value}" for column, value in zip(columns, values))

    def source_for(self, table: Twin) -> Twin:
        source = table if self.chance(0.15) else self.pick(self.world.tables)
        if source is table:
            self.topics.add(Write.JOINS_ITSELF)
        return source

    def joined(self, table: Twin, keyword: str, topic: Write) -> tuple[str, Scope]:
        """The FROM or USING and the WHERE of a change, and the rows that it may take values of."""
        if not self.chance(self.join_share):
            return f"WHERE {self.condition(['x'])}{self.in_lane('x')}", ["x"]
        self.topics.add(topic)
        unique = self.chance(0.7)
        if not unique:  # any of the matches may be the one that is used
            self.topics.add(Write.MANY_MATCHES)
        source = self.source(self.source_for(table), unique)
        left = self.rng.choice(("x.id", "x.id", "x.a", "x.b"))
        right = "y.id" if unique else self.rng.choice(("y.id", "y.a", "y.r"))
        where = f"{left} = {right}{self.in_lane('x')}"
        if self.chance(0.5):
            where += f" AND {self.condition(['x', 'y'])}"
        return f"{keyword} {source} WHERE {where}", ["x", "y"] if unique else ["x"]
