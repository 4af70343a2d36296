"""The tables and the statements of two sessions that compete for a few rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from outcomes import Statement
from topics import Race, Topic
from twins import Contents, Twin

IDS = range(1, 8)  # the last two have no rows at first
CONTESTED = [
    Twin("keyed", has_key=True, has_generated=True),
    Twin("watched", has_key=True),
    Twin("ranged", "range", has_key=True),
    Twin("heap"),
]
# Above READ COMMITTED a replicated table that changes may cause a 40001, so this one does not.
LOOKUP = Twin("copied", "replicated", has_key=True)
TABLES = [*CONTESTED, Twin("trail"), LOOKUP]

FUNCTIONS = """
CREATE FUNCTION total_{table}() RETURNS int STABLE LANGUAGE sql AS
    $$ SELECT coalesce(sum(b), 0)::int % 100 FROM {table} $$;
CREATE FUNCTION add_{table}(int, int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
    UPDATE {table} SET b = b + $2 WHERE id = $1;
    RETURN (SELECT sum(b) FROM {table}); END $$"""
SCRIPT = [
    *(FUNCTIONS.format(table=table.name) for table in CONTESTED),
    "CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN $1; END $$",
    """CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO trail (id, a, b, t) VALUES (OLD.id, OLD.b, NEW.b, TG_WHEN || ' ' || TG_OP);
    IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
    NEW.t := 'was ' || OLD.b; RETURN NEW; END $$""",
]
STRENGTHS = (Race.FOR_UPDATE, Race.FOR_NO_KEY_UPDATE, Race.FOR_SHARE, Race.FOR_KEY_SHARE)


def random_triggers(rng: Random) -> list[str]:
    return [
        f"CREATE TRIGGER {timing}_row {timing} UPDATE OR DELETE ON watched "
        "FOR EACH ROW EXECUTE FUNCTION watch()"
        for timing in rng.choice((["before"], ["after"], ["before", "after"]))
    ]


def random_contents(rng: Random, tables: list[Twin]) -> Contents:
    return {
        table.name: [(id_, id_ % 3, rng.choice(IDS), rng.randrange(10), "") for id_ in IDS[:-2]]
        for table in tables
    }


@dataclass(frozen=True)
class Step:
    statement: Statement
    ids: frozenset[int] = frozenset()  # of all the rows that it might lock, in any table
    times_out: bool = False  # so its wait ends by itself


def command(sql: str, *topics: Topic) -> Step:
    return Step(Statement(sql, frozenset(topics)))


class Steps:
    """Makes one step, which locks none but the given ids.

    A statement that waits has dealt with some of its rows, and which depends on their order. So
    nothing that it computes for a row may depend on whether the other session has committed yet.
    """

    def __init__(self, rng: Random, tables: list[Twin], ids: list[int]) -> None:
        self.rng, self.tables = rng, tables
        self.table = rng.choice(tables)
        self.name = self.table.name
        self.ids = sorted(rng.sample(ids, min(len(ids), rng.choice((1, 1, 2, 3, 4, 7)))))
        self.topics: set[Topic] = set()
        self.is_ordered = False

    def chance(self, share: float, *topics: Topic) -> bool:
        happens = self.rng.random() < share
        self.topics.update(topics if happens else ())
        return happens

    def step(self, sql: str, locks: bool = True) -> Step:
        statement = Statement(sql, frozenset(self.topics), is_ordered=self.is_ordered)
        return Step(statement, frozenset(self.ids if locks else ()))

    def where(self) -> str:
        ids = ", ".join(map(str, self.ids))
        where = f"x.id = {ids}" if len(self.ids) == 1 else f"x.id IN ({ids})"
        if self.chance(0.35):  # which the other session can make false
            b = "same(x.b)" if self.chance(0.3, Race.VOLATILE) else "x.b"
            where += f" AND {b} {self.rng.choice(('% 2 = 0', '% 2 = 1', '< 10'))}"
        return where

    def keyed_source(self) -> str:
        return self.rng.choice([LOOKUP, *(t for t in self.tables if t.has_key)]).name

    def values(self) -> str:
        rows = (f"({id_}, {id_ % 3}, {id_}, {self.rng.randrange(10)})" for id_ in self.ids)
        return f"VALUES {', '.join(rows)}"

    def joined(self, keyword: str) -> tuple[str, bool]:
        """At most one row of y matches."""
        if not self.chance(0.25, Race.JOIN):
            return f"WHERE {self.where()}", False
        other = self.keyed_source()
        on = f"y.id = {self.rng.choice(('x.id', 'x.a'))}"
        return f"{keyword} {other} y WHERE {on} AND {self.where()}", True

    def assignments(self, has_y: bool) -> str:
        amount = str(self.rng.randint(1, 9))
        if has_y:
            amount = "y.b"
        elif self.chance(0.15, Race.STABLE):
            amount = f"total_{self.name}()"
        b = f"same(x.b + {amount})" if self.chance(0.2, Race.VOLATILE) else f"x.b + {amount}"
        return f"b = {b}" + (f", a = {self.rng.choice(IDS)}" if self.chance(0.25) else "")

    def changing(self, topic: Race, sql: str) -> str:
        self.topics.add(topic)
        if self.name == "watched":
            self.topics.add(Race.TRIGGER)
        return sql + (" RETURNING x.*" if self.chance(0.5) else "")

    def update(self) -> str:
        rest, has_y = self.joined("FROM")
        sql = f"UPDATE {self.name} x SET {self.assignments(has_y)} {rest}"
        return self.changing(Race.UPDATE, sql)

    def delete(self) -> str:
        return self.changing(Race.DELETE, f"DELETE FROM {self.name} x {self.joined('USING')[0]}")

    def insert(self) -> str:
        self.topics.add(Race.INSERT)
        conflict = ""
        if self.table.has_key and self.chance(0.4, Race.UPSERT):
            where = self.rng.choice(("", "", " WHERE x.b % 2 = 0", " WHERE x.b < excluded.b"))
            action = f"UPDATE SET b = x.b + excluded.b{where}" if self.chance(0.6) else "NOTHING"
            conflict = f" ON CONFLICT ({self.table.key}) DO {action}"
        else:  # of two rows, either the one that fails or the one that waits could come first
            self.ids = [self.rng.choice((self.ids[0], self.ids[-1]))]
        rows = self.values()
        if self.chance(0.3, Race.INSERT_SELECT):
            ids = ", ".join(map(str, self.ids))
            rows = f"SELECT id, r, a, b % 10 FROM {self.keyed_source()} WHERE id IN ({ids})"
        returning = " RETURNING x.*" if self.chance(0.5) else ""
        return f"INSERT INTO {self.name} AS x (id, r, a, b) {rows}{conflict}{returning}"

    def merge(self) -> str:
        """It inserts one row at most, for the same reason as a plain INSERT."""
        self.topics.add(Race.MERGE)
        if self.name == "watched":
            self.topics.add(Race.TRIGGER)
        clauses = [f"WHEN MATCHED THEN UPDATE SET {self.assignments(has_y=True)}"]
        if self.chance(0.5):  # the other session can change which clause applies
            action = self.rng.choice(("DELETE", "DO NOTHING", "UPDATE SET b = x.b + 1"))
            clauses.insert(0, f"WHEN MATCHED AND x.b % 2 = {self.rng.randrange(2)} THEN {action}")
        if self.chance(0.3, Race.JOIN):
            on = f"y.id = {self.rng.choice(('x.id', 'x.a'))} AND {self.where()}"
            using = f"{self.keyed_source()} y ON {on}"
        else:
            if self.chance(0.6):
                self.ids = [self.rng.choice((self.ids[0], self.ids[-1]))]
                clauses.append("WHEN NOT MATCHED THEN INSERT VALUES (y.id, y.r, y.a, y.b)")
            using = f"({self.values()}) y (id, r, a, b) ON x.id = y.id"
        return f"MERGE INTO {self.name} x USING {using} {' '.join(clauses)}"

    def call(self) -> str:
        """After its wait, the function's next statement sees what the other has committed."""
        self.topics.add(Race.VOLATILE)
        self.ids = [self.rng.choice(self.ids)]
        return f"SELECT add_{self.name}({self.ids[0]}, 3), total_{self.name}()"

    def lock(self, of: str = "") -> str:
        strength = self.rng.choice((Race.FOR_UPDATE, *STRENGTHS))
        self.topics.add(strength)
        policy = self.rng.choice((Race.NOWAIT, Race.SKIP_LOCKED))
        return f"{strength.value}{of}" + f" {policy.value}" * self.chance(0.4, policy)

    def order(self) -> str:
        """For a table with a key; without, two rows could tie."""
        self.is_ordered = True
        return f"ORDER BY {self.rng.choice(('x.id', 'x.id DESC', 'x.b, x.id'))}"

    def locking_select(self) -> str:
        rest, has_y = self.joined(",")
        sql = f"SELECT {'x.*, y.b' if has_y else 'x.*'} FROM {self.name} x {rest}"
        if self.table.has_key and self.chance(0.6):
            sql += f" {self.order()}"
            if self.chance(0.7, Race.LIMIT):
                sql += f" LIMIT {self.rng.randint(1, 2)}"
        return f"{sql} {self.lock(' OF x' if has_y else '')}"

    def queue(self) -> str:
        if not self.table.has_key:
            return self.update()
        self.topics |= {Race.QUEUE, Race.SKIP_LOCKED}
        job = (
            f"FROM {self.name} x WHERE {self.where()} ORDER BY x.id LIMIT 1 FOR UPDATE SKIP LOCKED"
        )
        sql = f"UPDATE {self.name} x SET b = x.b + 10 WHERE x.id = (SELECT x.id {job})"
        return self.changing(Race.UPDATE, sql)

    def write(self) -> Step:
        forms: dict[Callable[[], str], int] = {
            self.update: 8,
            self.delete: 2,
            self.insert: 4,
            self.merge: 4,
            self.call: 1,
            self.locking_select: 6,
            self.queue: 1,
        }
        return self.step(self.rng.choices(list(forms), list(forms.values()))[0]())

    def read(self) -> Step:
        if self.chance(0.3, Race.STABLE):
            return self.step(f"SELECT id, total_{self.name}() FROM {self.name}", locks=False)
        join = f" JOIN {self.rng.choice(self.tables).name} y ON y.id = x.a" * self.chance(0.3)
        return self.step(f"SELECT * FROM {self.name} x{join}", locks=False)

    def cursor(self) -> tuple[Step, Step]:
        """The declaration, and a step that fetches."""
        if self.table.has_key and self.chance(0.5, Race.LOCKING_FETCH):
            query = f"SELECT * FROM {self.name} x WHERE {self.where()} {self.order()} {self.lock()}"
        else:
            self.ids, self.is_ordered = [], True
            total = f", total_{self.name}()" if self.chance(0.4, Race.STABLE) else ""
            query = f"SELECT *{total} FROM {self.name} ORDER BY id, a, b, t"
        self.topics.add(Race.FETCH)
        fetch = self.step(f"FETCH {self.rng.randint(1, 3)} FROM c")
        return command(f"DECLARE c CURSOR FOR {query}"), fetch
