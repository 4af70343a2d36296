"""Random statements that write, and that have one right outcome under any plan."""

from __future__ import annotations

from collections.abc import Callable

from cluster import Row
from operands import Operands, Scope
from outcomes import Statement
from topics import Write
from twins import COLUMNS, Twin
from world import IDS, WRITERS, random_rows

STRENGTHS = ("UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE")
LANES = 3  # the parts of a WITH keep to ids of one remainder each, so that no two meet in a row


def columns_of(alias: str) -> str:
    """Rows that tie on these are alike."""
    return ", ".join(f"{alias}.{column}" for column in COLUMNS.split(", "))


class Changes(Operands):
    lane: int | None = None
    is_ordered = False
    data = ""

    def statement(self, sql: str) -> Statement:
        topics, rivals = frozenset(self.topics), frozenset(self.rivals)
        return Statement(sql, topics, rivals, self.is_ordered, self.data)

    def aim(self, table: Twin, event: str) -> None:
        if self.lane is None:
            self.settled = [other for other in self.world.targets if other is not table]
        for trigger in self.world.fired(table, event):
            self.topics |= trigger.topics
            if trigger.action.name == "refuse":
                self.rivals.add(("P0001", table.name))

    def in_lane(self, alias: str) -> str:
        return "" if self.lane is None else f" AND {alias}.id % {LANES} = {self.lane}"

    def source(self, table: Twin, unique: bool) -> str:
        """Rows called y, if need be with a different id each."""
        name = self.relation(table)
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
        if table.has_unique_id and self.chance(0.1):
            own_row = self.call(f"volatile_row_{table.name}", "x.id", Write.READS_TARGET)
            return f" RETURNING x.id, {own_row}, {self.stable(table, 'x.id')}"
        if self.chance(0.5):
            return " RETURNING x.*"
        return f" RETURNING x.id, x.g, {self.number(scope, once=True)}"

    def assignments(self, table: Twin, scope: Scope) -> str:
        columns = self.rng.sample(("a", "b", "t"), self.rng.choice((1, 1, 2, 3)))
        if not self.is_simple and self.chance(0.1):
            self.topics.add(Write.MULTI_SET)
            return f"(a, b) = {self.subquery('max(s.a) % 50, count(*) % 50', scope)}"
        values = ["DEFAULT" if self.chance(0.05) else self.value(table, c, scope) for c in columns]
        if len(columns) > 1 and self.chance(0.3):
            self.topics.add(Write.MULTI_SET)
            return f"({', '.join(columns)}) = ({', '.join(values)})"
        return ", ".join(f"{column} = {value}" for column, value in zip(columns, values))

    def on_conflict(self, table: Twin) -> str:
        if not table.has_key:
            return ""
        triggers = self.world.triggers[table]
        # What census counts would depend on when the conflicting rows come.
        if self.chance(0.25) or any(t.action.name == "census" for t in triggers):
            self.rivals.add(("23505", table.name))
            return ""
        target = self.rng.choice((f"({table.key})", f"ON CONSTRAINT {table.name}_pkey"))
        if self.chance(0.4) or any(trigger.bars_do_update for trigger in triggers):
            self.topics.add(Write.DO_NOTHING)
            return f" ON CONFLICT {self.rng.choice((target + ' ', ''))}DO NOTHING"
        self.topics.add(Write.DO_UPDATE)
        self.aim(table, "UPDATE")
        scope = ("x", "excluded")
        where = f" WHERE {self.comparison(scope)}" if self.chance(0.3) else ""
        return f" ON CONFLICT {target} DO UPDATE SET {self.assignments(table, scope)}{where}"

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
        if roll < 0.3:
            self.topics.add(Write.ONE_ROW)
            rows = self.new_rows(table, columns, 1, False)
        elif roll < 0.55:
            self.topics.add(Write.VALUES)
            rows = self.new_rows(table, columns, self.rng.randint(2, 5), "UPDATE" not in conflict)
        else:
            rows = self.selected_rows(table, columns, unique=bool(conflict))
        name = table.name if "CONSTRAINT" in conflict else self.relation(table)
        into = f"{name} AS x ({', '.join(['id', *columns])})"
        sql = f"INSERT INTO {into} {rows}{conflict}{self.returning(table, ['x'])}"
        if roll < 0.3 and self.lane is None:
            self.rivals.clear()  # one row meets its constraints in a fixed order
        return sql

    def joined(self, keyword: str, topic: Write) -> tuple[str, Scope]:
        """The FROM or USING and the WHERE of a change, and the rows that it may take values of."""
        if self.chance(0.65):
            return f"WHERE {self.condition(['x'])}{self.in_lane('x')}", ["x"]
        self.topics.add(topic)
        unique = self.chance(0.7)
        if not unique:  # any of the matches may be the one that is used
            self.topics.add(Write.MANY_MATCHES)
        source = self.source(self.pick(self.world.tables), unique)
        left = self.rng.choice(("x.id", "x.id", "x.a", "x.b"))
        right = "y.id" if unique else self.rng.choice(("y.id", "y.a", "y.r"))
        where = f"{left} = {right}{self.in_lane('x')}"
        if self.chance(0.5):
            where += f" AND {self.condition(['x', 'y'])}"
        return f"{keyword} {source} WHERE {where}", ["x", "y"] if unique else ["x"]

    def update(self, table: Twin) -> str:
        self.topics.add(Write.UPDATE)
        self.aim(table, "UPDATE")
        rest, scope = self.joined("FROM", Write.UPDATE_FROM)
        change = f"UPDATE {self.relation(table)} x SET {self.assignments(table, scope)}"
        return f"{change} {rest}{self.returning(table, scope)}"

    def delete(self, table: Twin) -> str:
        self.topics.add(Write.DELETE)
        self.aim(table, "DELETE")
        rest, scope = self.joined("USING", Write.USING)
        return f"DELETE FROM {self.relation(table)} x {rest}{self.returning(table, scope)}"

    def simple_change(self, table: Twin) -> str:
        return self.rng.choices((self.insert, self.update, self.delete), (4, 4, 2))[0](table)

    def change_where(self, table: Twin, where: str) -> str:
        if self.chance(0.4):
            self.aim(table, "DELETE")
            return f"DELETE FROM {table.name} x WHERE {where}{self.returning(table, ['x'])}"
        self.aim(table, "UPDATE")
        change = f"UPDATE {table.name} x SET {self.assignments(table, ['x'])}"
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
        if table.placement == "range":  # each partition numbers its own rows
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
        table = self.pick([t for t, triggers in self.world.triggers.items() if not triggers])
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
        self.topics.add(Write.COPY)
        self.aim(table, "INSERT")
        self.rivals |= {(sqlstate, table.name) for sqlstate in ("23502", "23505", "23514")}
        rows = random_rows(self.rng, table, self.rng.randint(1, 2 if table.has_key else 8))
        if self.chance(0.15):  # against CHECK, NOT NULL, or the partitions' bounds
            bad: list[Row] = [(5, 0, 0, None, "")]
            bad += [(5, 0, -1, 0, "")] * table.has_check
            bad += [(5, 3, 0, 0, "")] * (table.placement == "range")
            rows.append(self.rng.choice(bad))
        count = self.rng.randint(4, 5)
        lines = (("\\N" if v is None else str(v) for v in row[:count]) for row in rows)
        self.data = "".join("\t".join(line) + "\n" for line in lines)
        return f"COPY {table.name} ({', '.join(COLUMNS.split(', ')[:count])}) FROM STDIN"

    def anything(self, may_copy: bool = False) -> Statement:
        forms: dict[Callable[[Twin], str], int] = {
            self.simple_change: 60,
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
