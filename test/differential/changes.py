"""Random statements that write, and that have one right outcome under any plan."""

from __future__ import annotations

import re
from collections.abc import Callable

from clauses import LANES
from cluster import Row
from keys import KeyChanges
from merges import Merges
from outcomes import Statement
from topics import Write
from twins import COLUMNS, Twin
from world import IDS, WRITERS, random_rows

STRENGTHS = ("UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE")


def columns_of(alias: str) -> str:
    """Rows that tie on these are alike."""
    return ", ".join(f"{alias}.{column}" for column in COLUMNS.split(", "))


class Changes(Merges, KeyChanges):
    def on_conflict(self, table: Twin) -> str:
        if not table.has_key:
            return ""
        # What census counts would depend on when the conflicting rows come.
        if table.is_deferrable or self.chance(0.25) or self.world.has_census(table):
            self.rivals.add(("23505", table.name))
            return ""
        target = self.rng.choice((f"({table.key})", f"ON CONSTRAINT {table.name}_pkey"))
        if self.chance(0.4):
            self.topics.add(Write.DO_NOTHING)
            return f" ON CONFLICT {self.rng.choice((target + ' ', ''))}DO NOTHING"
        self.topics.add(Write.DO_UPDATE)
        self.aim(table, "UPDATE")
        scope = ("x", "excluded")
        where = f" WHERE {self.comparison(scope)}" if self.chance(0.3) else ""
        assignments = self.assignments(table, scope)
        if self.chance(0.1):  # as programs do that list every column
            assignments += ", id = excluded.id"
        return f" ON CONFLICT {target} DO UPDATE SET {assignments}{where}"

    def new_rows(self, table: Twin, columns: list[str], count: int, may_repeat: bool) -> str:
        pool = range(IDS) if self.lane is None else range(self.lane, IDS, LANES)
        ids = [str(id_) for id_ in self.rng.sample(pool, count)]
        if self.lane is None and count == 1:
            ids = [self.constant(IDS)]
        elif may_repeat and self.chance(0.2):
            ids.append(ids[0])

        def value(column: str) -> str:
            return "DEFAULT" if self.chance(0.1) else self.value(table, column, [])

        return "VALUES " + ", ".join(f"({', '.join([id_, *map(value, columns)])})" for id_ in ids)

    def selected_rows(self, table: Twin, columns: list[str], unique: bool) -> str:
        source = table if self.chance(0.4) else self.pick(self.world.tables)
        self.topics.add(Write.INSERT_ITSELF if source is table else Write.INSERT_SELECT)
        rows, scope = self.source(source, unique), ["y"]
        if self.chance(0.25):
            rows += f" {self.rng.choice(('', 'LEFT '))}JOIN keyed z ON z.id = {self.column(scope)}"
            scope.append("z")
        shift = self.rng.choice((0, LANES * self.rng.randrange(IDS // LANES)))
        id_ = f"(y.id + {shift}) % {IDS}" if shift else "y.id"
        values = [f"coalesce({id_}, 0)" if table.has_key and not source.has_key else id_]
        values += [self.value(table, column, scope) for column in columns]
        where = self.condition(["y"]) + self.in_lane("y")
        return f"SELECT {', '.join(values)} FROM {rows} WHERE {where}"

    def insert(self, table: Twin) -> str:
        self.aim(table, "INSERT")
        columns = [column for column in ("r", "a", "b", "t") if self.chance(0.8)]
        conflict, roll = self.on_conflict(table), self.rng.random()
        roll = 1 if self.join_share == 1 else roll
        if roll < 0.3:
            self.topics.add(Write.ONE_ROW)
            rows = self.new_rows(table, columns, 1, False)
        elif roll < 0.55:
            self.topics.add(Write.VALUES)
            rows = self.new_rows(table, columns, self.rng.randint(2, 5), "UPDATE" not in conflict)
        else:
            rows = self.selected_rows(table, columns, unique=bool(conflict))
        name = table.name if "CONSTRAINT" in conflict else self.target(table)
        into = f"{name} AS x ({', '.join(['id', *columns])})"
        sql = f"INSERT INTO {into} {rows}{conflict}{self.returning(table, ['x'])}"
        if roll < 0.3 and self.lane is None:
            self.rivals.clear()  # one row meets its constraints in a fixed order
        return sql

    def update(self, table: Twin) -> str:
        self.topics.add(Write.UPDATE)
        self.aim(table, "UPDATE")
        rest, scope = self.joined(table, "FROM", Write.UPDATE_FROM)
        change = f"UPDATE {self.target(table)} x SET {self.assignments(table, scope)}"
        if table.has_unique_id and re.fullmatch(r"WHERE x.id = \S+", rest):
            self.rivals.clear()  # one row meets its constraints in a fixed order
        return f"{change} {rest}{self.returning(table, scope)}"

    def delete(self, table: Twin) -> str:
        self.topics.add(Write.DELETE)
        self.aim(table, "DELETE")
        rest, scope = self.joined(table, "USING", Write.USING)
        return f"DELETE FROM {self.target(table)} x {rest}{self.returning(table, scope)}"

    def simple_change(self, table: Twin) -> str:
        may_merge = self.lane is None or self.world.version >= 17
        merges = 3 * (may_merge and not self.world.has_census(table))
        forms = (self.insert, self.update, self.delete, self.merge)
        return self.rng.choices(forms, (4, 4, 2, merges))[0](table)

    def joined_change(self, _: Twin) -> str:
        """One that seldom has a reason to stay on the coordinator."""
        self.calls_functions, self.join_share = False, 1
        tables = [t for t in self.world.targets if t.is_distributed and not t.has_policy]
        triggers = self.world.triggers
        return self.simple_change(
            self.pick([t for t in tables if all(g.action.level != "ROW" for g in triggers[t])])
        )

    def change_by_key(self, _: Twin) -> str:
        """Its subquery takes nothing of the row but its key."""
        self.topics.add(Write.BY_KEY)
        self.calls_functions = False
        table = self.pick([t for t in self.world.targets if t.is_distributed and t.has_key])
        other = self.pick(self.world.tables)
        column = self.rng.choice(("id", "id", "a"))
        rows = f"FROM {self.relation(other)} s WHERE s.{column} = x.{table.distributed_by}"
        a, b, rest = self.rng.choice(
            (
                ("max(s.a)", "count(*)", ""),
                ("s.a", "s.id", f" ORDER BY {columns_of('s')} LIMIT 1"),
                *[("s.a", "s.id", "")] * (other.has_unique_id and column == "id"),
            )
        )
        where = self.condition(["x"])
        if self.chance(0.3):
            return self.change_where(table, f"{where} AND (SELECT {a} {rows}{rest}) > 9")

        self.aim(table, "UPDATE")
        self.rivals |= {("23502", table.name), ("23514", table.name)}
        assignment = self.rng.choice(
            (
                f"(a, b) = (SELECT {a}, {b} {rows}{rest})",
                f"a = (SELECT {a} {rows}{rest})",
                f"b = coalesce((SELECT {b} {rows}{rest}), x.a, 0)",
            )
        )
        return f"UPDATE {table.name} x SET {assignment} WHERE {where}{self.returning(table, ['x'])}"

    def key_change(self, _: Twin) -> str:
        tables = [table for table in self.world.targets if not self.world.has_census(table)]
        return self.change_key(self.pick(tables + [t for t in tables if t.is_partitioned] * 2))

    def change_where(self, table: Twin, where: str, key_share: float = 0) -> str:
        if self.chance(0.4):
            self.aim(table, "DELETE")
            return f"DELETE FROM {table.name} x WHERE {where}{self.returning(table, ['x'])}"
        self.aim(table, "UPDATE")
        assignments = self.assignments(table, ["x"], self.free_keys(table, key_share))
        change = f"UPDATE {table.name} x SET {assignments}"
        return f"{change} WHERE {where}{self.returning(table, ['x'])}"

    def for_with(self) -> Twin:
        """The parts of a WITH run in any order, which a trigger must not be able to see."""
        triggers = self.world.triggers
        return self.pick([t for t in triggers if not any(g.reads_midway for g in triggers[t])])

    def writable_with(self, _: Twin) -> str:
        self.topics.add(Write.WITH)
        tables = [self.for_with()]
        for _lane in range(self.rng.randrange(LANES)):
            tables.append(tables[0] if self.chance(0.6) else self.for_with())
        if len(set(tables)) < len(tables):
            self.topics.add(Write.WITH_TWICE)
        parts = []
        for self.lane, table in enumerate(tables):
            parts.append(self.simple_change(table))
        if len(parts) > 1 and self.chance(0.3):
            main = parts.pop()
        else:
            reads = [f"SELECT {n}, * FROM w{n}" for n in range(len(parts)) if self.chance(0.7)]
            if not reads or self.chance(0.7):
                self.topics.add(Write.WITH_READ)
                join = self.rng.choice(("", "", " JOIN w0 ON w0.id = y.id"))
                reads.append(f"SELECT 9, y.* FROM {tables[0].name} y{join}")
            self.rng.shuffle(reads)
            main = " UNION ALL ".join(reads)
        return f"WITH {', '.join(f'w{n} AS ({part})' for n, part in enumerate(parts))} {main}"

    def move(self, _: Twin) -> str:
        """Each row keeps its key, so it can conflict only with rows that stay."""
        self.topics |= {Write.WITH, Write.MOVE}
        self.lane = self.rng.randrange(LANES)
        source = self.for_with()
        target = source if self.chance(0.5) else self.for_with()
        deletion = self.delete(source)
        self.aim(target, "INSERT")
        self.rivals.add(("23505", target.name))
        values = ", ".join(self.value(target, column, ["y"]) for column in ("a", "b", "t"))
        return (
            f"WITH moved AS ({deletion}) INSERT INTO {target.name} AS x ({COLUMNS}) "
            f"SELECT y.id, y.r, {values} FROM moved y RETURNING x.*"
        )

    def by_ctid(self, table: Twin) -> str:
        self.topics.add(Write.CTID)
        name = table.name
        if not table.has_key and self.chance(0.3):
            self.aim(table, "DELETE")
            alike = f"x.id = y.id AND ({columns_of('x')}) IS NOT DISTINCT FROM ({columns_of('y')})"
            return f"DELETE FROM {name} x USING {name} y WHERE x.ctid < y.ctid AND {alike}"
        rows = f"FROM {name} y WHERE {self.comparison(['y'])}"
        if self.chance(0.4):
            rows += f" ORDER BY {COLUMNS} LIMIT 3"
        if table.is_partitioned:  # each partition numbers its own rows
            return self.change_where(table, f"(tableoid, ctid) IN (SELECT tableoid, ctid {rows})")
        forms = (f"ctid IN (SELECT ctid {rows})", f"ctid = ANY (ARRAY(SELECT ctid {rows}))")
        return self.change_where(table, self.rng.choice(forms))

    def lock(self) -> str:
        self.topics.add(Write.LOCK)
        return f"FOR {self.rng.choice(STRENGTHS)}"

    def claim(self, table: Twin) -> str:
        """ARRAY runs its query once. Under IN, a second run would skip the rows just changed."""
        rows = f"FROM {table.name} y WHERE {self.comparison(['y'])} ORDER BY {COLUMNS} LIMIT 3"
        return self.change_where(table, f"x.id = ANY (ARRAY(SELECT id {rows} {self.lock()}))")

    def growing(self, table: Twin) -> str:
        """The function sees the rows before its own, which differ only by what it returned."""
        self.aim(table, "INSERT")
        self.rivals.add(("23505", table.name))
        seen = self.call(f"volatile_plpgsql_{table.name}", "9", Write.READS_TARGET)
        rows = (
            f"SELECT i, 9, {seen} FROM generate_series({self.rng.randrange(IDS - 3)}, {IDS - 1}) i"
        )
        return f"INSERT INTO {table.name} (id, a, b) {rows} LIMIT 3"

    def write_while_reading(self, _: Twin) -> str:
        """The scan and the stable function must not see what the calls have written."""
        triggers = self.world.triggers
        table = self.pick([t for t in triggers if not triggers[t] and not t.has_policy])
        name = f"{self.rng.choice(list(WRITERS))}_{table.name}"
        id_ = f"coalesce((y.id + {self.constant(3)}) % {IDS}, 0)"
        calls = f"sum({self.call(name, id_, Write.WRITES_SOURCE)}), sum({self.stable(table, id_)})"
        return (
            f"SELECT count(*), sum(y.b), {calls} FROM {table.name} y WHERE {self.condition(['y'])}"
        )

    def query(self, table: Twin, ordered: bool, once: bool = False) -> str:
        rows, scope = f"{self.relation(table)} x", ["x"]
        if self.chance(0.4):
            other = self.relation(self.pick(self.world.targets))
            rows += f" JOIN {other} y ON y.id = {self.rng.choice(('x.id', 'x.a'))}"
            scope.append("y")
        where = f" WHERE {self.condition(scope)}" if self.chance(0.6) else ""
        columns = ", ".join(map(columns_of, scope))
        order = f" ORDER BY {columns}" if ordered else ""
        return f"SELECT {columns}, {self.number(scope, once)} FROM {rows}{where}{order}"

    def select(self, table: Twin) -> str:
        self.settled = self.world.targets
        self.is_ordered = self.chance(0.4)
        if self.is_ordered:
            limit = f" LIMIT {self.rng.randint(1, 8)}" if self.chance(0.6) else ""
            sql = self.query(table, True) + limit
        elif self.chance(0.5):
            return self.query(self.pick(self.world.tables), False, once=True)
        else:
            sql = self.query(table, False)
        if self.chance(0.3):
            return sql
        options = self.rng.choice(("", " OF x")) + self.rng.choice(("", " NOWAIT", " SKIP LOCKED"))
        return f"{sql} {self.lock()}{options}"

    def copy(self, table: Twin) -> str:
        if table.has_policy:  # PostgreSQL refuses that
            return self.insert(table)
        self.topics.add(Write.COPY)
        self.aim(table, "INSERT")
        self.rivals |= {(sqlstate, table.name) for sqlstate in ("23502", "23505", "23514")}
        rows = random_rows(self.rng, table, self.rng.randint(1, 2 if table.has_key else 8))
        if self.chance(0.15):  # against CHECK, NOT NULL, or the partitions' bounds
            bad: list[Row] = [(5, 0, 0, None, "")]
            bad += [(5, 0, -1, 0, "")] * table.has_check
            bad += [(5, 3, 0, 0, "")] * table.is_partitioned
            rows.append(self.rng.choice(bad))
        count = self.rng.randint(4, 5)
        lines = (("\\N" if v is None else str(v) for v in row[:count]) for row in rows)
        self.data = "".join("\t".join(line) + "\n" for line in lines)
        return f"COPY {table.name} ({', '.join(COLUMNS.split(', ')[:count])}) FROM STDIN"

    def anything(self, may_copy: bool = False) -> Statement:
        forms: dict[Callable[[Twin], str], int] = {
            self.simple_change: 50,
            self.joined_change: 30,
            self.key_change: 10,
            self.change_by_key: 8,
            self.merge_twice: 1,
            self.writable_with: 10,
            self.move: 2,
            self.by_ctid: 3,
            self.claim: 2,
            self.growing: 1,
            self.write_while_reading: 3,
            self.select: 14,
            self.copy: 4 * may_copy,
        }
        form = self.rng.choices(list(forms), list(forms.values()))[0]
        return self.statement(form(self.pick(self.world.targets)))
