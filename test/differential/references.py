"""A round of the foreign key mode: tables that refer to each other, and writes to them.

Each table has one key with any action, so the keys form a forest. Then the order of a
statement's rows can decide only which error it meets, and not whether it meets one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random

from cluster import Cluster, Row, run
from lockstep import Differs
from outcomes import Outcome, Statement, difference, execute, row_difference
from topics import Topic, TopicReport
from twins import BOUNDS, Side, values_list

IDS = 24
TABLES = 5
ACTIONS = ("NO ACTION", "RESTRICT", *["CASCADE"] * 3, "SET NULL", "SET NULL", "SET DEFAULT")
TIMINGS = ("", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED")
VIOLATIONS = ("23001", "23502", "23503", "23505")
INTENDED = ("", *VIOLATIONS, "0A000", "21000", "55006")
LEVELS = ("READ COMMITTED", "READ COMMITTED", "REPEATABLE READ")
ABANDON = 10**6  # as the length of an episode: the sides differ, so the round must end
PLACEMENTS = ("hash", "hash", "hash", "replicated", "local")

AUDIT = """CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO trail VALUES (coalesce(NEW.id, OLD.id), TG_ARGV[0] || TG_OP); RETURN NULL; END $$"""


class Reference(Topic):
    INSERT = "INSERT"
    INSERT_SELECT = "INSERT SELECT"
    COPY = "COPY"
    UPSERT = "upsert"
    MERGE = "MERGE"
    DELETE = "DELETE"
    REFERENCING = "UPDATE of a foreign key"
    REFERENCED = "UPDATE of a referenced key"
    WITH = "writable WITH"
    TRUNCATE = "TRUNCATE"
    SET_CONSTRAINTS = "SET CONSTRAINTS"
    ROLLBACK_TO = "ROLLBACK TO"
    ADD = "ADD CONSTRAINT"
    VALIDATE = "VALIDATE"
    RETYPE = "ALTER TYPE"
    MOVED = "a table that was placed anew"
    VIOLATION = "23503"


def statement(sql: str, *topics: Topic, is_ordered: bool = False) -> Statement:
    """If it is ordered, its rows meet their errors in the order in which they are written."""
    return Statement(sql, frozenset(topics), is_ordered=is_ordered)


SAVEPOINT = statement("SAVEPOINT s")
ROLLBACK_TO = statement("ROLLBACK TO s", Reference.ROLLBACK_TO)


@dataclass
class Table:
    name: str
    is_partitioned: bool
    placement: str
    trigger: str  # its name, if it has one
    parent: Table | None = None
    columns: tuple[str, ...] = ()  # of its foreign key
    clauses: str = ""

    def definition(self) -> list[str]:
        name = self.name
        script = [
            f"CREATE TABLE {name} (id int DEFAULT 1, r int DEFAULT 1, a int DEFAULT 1, "
            "b int DEFAULT 1, c int, n int DEFAULT 0, "
            + ("PRIMARY KEY (id, r)) PARTITION BY range (r)" * self.is_partitioned)
            + ("PRIMARY KEY (id), UNIQUE (id, r))" * (not self.is_partitioned))
        ]
        for n, bounds in enumerate(BOUNDS["range"] * self.is_partitioned):
            script.append(f"CREATE TABLE {name}_part{n} PARTITION OF {name} FOR VALUES {bounds}")
        if self.trigger:
            script.append(
                f'CREATE TRIGGER "{self.trigger}" AFTER INSERT OR DELETE ON {name} '
                f"FOR EACH ROW EXECUTE FUNCTION audit('{name}')"
            )
        return script

    def key(self) -> str:
        assert self.parent
        referenced = ", ".join(("id", "r")[: len(self.columns)])
        return (
            f"ALTER TABLE {self.name} ADD CONSTRAINT {self.name}_key "
            f"FOREIGN KEY ({', '.join(self.columns)}) "
            f"REFERENCES {self.parent.name} ({referenced}) {self.clauses}"
        )

    def placing(self) -> list[str]:
        function = {"hash": "distribute", "replicated": "replicate"}.get(self.placement)
        return [f"SELECT dist_join.{function}('{self.name}')"] if function else []


def random_placement(rng: Random, is_partitioned: bool) -> str:
    return rng.choice([p for p in PLACEMENTS if p != "replicated" or not is_partitioned])


def random_tables(rng: Random) -> list[Table]:
    tables: list[Table] = []
    for n in range(TABLES):
        is_partitioned = rng.random() < 0.25
        trigger = rng.choice(("", "", "", "audit", "Audit"))
        table = Table(f"t{n}", is_partitioned, random_placement(rng, is_partitioned), trigger)
        parent = table.parent = rng.choice(tables or [table])
        forms = [("a", "b"), ("id", "b")] + [("a",), ("a",), ("id",)] * (not parent.is_partitioned)
        table.columns = rng.choice([f for f in forms if parent is not table or "id" not in f])
        actions = ACTIONS[:5] if "id" in table.columns else ACTIONS
        if parent is table:  # a row may refer to another of the same statement
            actions = tuple(a for a in actions if a not in ("RESTRICT", "SET DEFAULT"))
        table.clauses = (
            f"MATCH {rng.choice(('SIMPLE', 'FULL'))} ON DELETE {rng.choice(actions)} "
            f"ON UPDATE {rng.choice(actions)} {rng.choice(TIMINGS)}"
        )
        tables.append(table)
    return tables


class ReferenceRound:
    def __init__(self, cluster: Cluster, seed: int, report: TopicReport) -> None:
        self.seed, self.report = seed, report
        self.transcript: list[str] = []  # of the latest episode
        self.rng = rng = Random(seed)
        self.tables = random_tables(rng)
        self.lookup = Table("lookup", False, random_placement(rng, False), "")

        cluster.reset()
        self.sides = Side(cluster, "plain"), Side(cluster, "public")
        self.plain, self.tested = (side.connect() for side in self.sides)
        run(self.plain, "CREATE SCHEMA plain")
        self.script = ["CREATE TABLE trail (id int, what text)", AUDIT, *self.lookup.definition()]
        self.script += [line for table in self.tables for line in table.definition()]
        self.script += ["INSERT INTO lookup (id) SELECT generate_series(0, 5)"]
        keys = [table.key() for table in self.tables] + [
            f"ALTER TABLE {table.name} ADD FOREIGN KEY (c) REFERENCES lookup {rng.choice(TIMINGS)}"
            for table in rng.sample(self.tables, 2)
        ]
        run(self.plain, "; ".join(self.script + keys))

        # A key may come before its tables are placed, or after.
        steps = keys + [line for t in [*self.tables, self.lookup] for line in t.placing()]
        for line in steps[:]:
            if line not in keys:
                steps.remove(line)
                steps.insert(rng.randint(0, len(steps)), line)
        self.script += steps
        run(self.tested, "; ".join(self.script))

    def close(self) -> None:
        for side in self.sides:
            side.close()

    def describe(self) -> list[str]:
        return self.script

    def rows(self, table: Table, count: int) -> list[Row]:
        """Most of them refer to rows that exist, and have ids that are free."""
        rng = self.rng
        assert table.parent
        taken = {id_ for (id_,) in run(self.plain, f"SELECT id FROM {table.name}")}
        targets = sorted(run(self.plain, f"SELECT id, r FROM {table.parent.name}"))
        rows: list[Row] = []
        for _ in range(count):
            free = [id_ for id_ in range(IDS) if id_ not in taken]
            if table.columns[0] == "id":
                targets = [target for target in targets if target[0] not in taken]
            if not free or not (targets or rows or table.parent is table):
                break
            a, b = rng.choice(targets) if targets else (None, None)
            if rng.random() < 0.02:
                a, b = rng.choice(((rng.randrange(IDS), b), (a, None)))
            elif rng.random() < 0.1 and table.columns[0] != "id":
                a = b = None
            id_ = a if table.columns[0] == "id" and a is not None else rng.choice(free)
            if id_ not in taken and (targets or table.columns[0] != "id"):
                taken.add(id_)
                c = rng.choice((None, 9 if rng.random() < 0.03 else rng.randrange(6)))
                rows.append((id_, rng.randrange(3), a, b, c))
        return rows or [(rng.randrange(IDS), 1, None, None, None)]

    def condition(self) -> str:
        rng = self.rng
        one, few = f"id = {rng.randrange(IDS)}", f"id % 7 = {rng.randrange(7)}"
        return rng.choice((one, one, few, f"{few} AND id IN (SELECT id FROM t0)"))

    def insertion(self, table: Table) -> Statement:
        rng, name = self.rng, table.name
        rows = self.rows(table, rng.choice((1, 2, 6, 12)))
        values = values_list(rows)
        typed = ", ".join(f"column{n}::int" for n in range(1, 6))
        source = f"(SELECT {typed} FROM (VALUES {values}) v) s (id, r, a, b, c)"
        into = f"INSERT INTO {name} (id, r, a, b, c)"
        key = "id, r" if table.is_partitioned else "id"
        data = "".join("\t".join("\\N" if v is None else str(v) for v in r) + "\n" for r in rows)
        return rng.choice(
            (
                statement(f"{into} VALUES {values}", Reference.INSERT, is_ordered=True),
                statement(f"{into} VALUES {values} RETURNING id", Reference.INSERT),
                replace(
                    statement(f"COPY {name} (id, r, a, b, c) FROM STDIN", Reference.COPY),
                    data=data,
                ),
                statement(
                    f"{into} SELECT s.* FROM {source} LEFT JOIN t0 ON t0.id = s.id AND t0.r = 1",
                    Reference.INSERT_SELECT,
                ),
                statement(
                    f"{into} SELECT id, r, id, r, NULL FROM {table.parent and table.parent.name} "
                    f"WHERE {self.condition()} ON CONFLICT DO NOTHING",
                    Reference.INSERT_SELECT,
                )
                if table.is_partitioned or not (table.parent and table.parent.is_partitioned)
                else statement(f"{into} VALUES {values} ON CONFLICT DO NOTHING", Reference.UPSERT),
                statement(
                    f"{into} VALUES {values}, ({IDS + 1}, 1, NULL, NULL, NULL) "
                    f"ON CONFLICT ({key}) DO UPDATE SET a = excluded.a, b = excluded.b",
                    Reference.UPSERT,
                ),
                statement(
                    f"MERGE INTO {name} x USING {source} ON x.id = s.id "
                    "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN "
                    "INSERT (id, r, a, b, c) VALUES (s.id, s.r, s.a, s.b, s.c)",
                    Reference.MERGE,
                ),
            )
        )

    def change(self, table: Table) -> Statement:
        rng, name, where = self.rng, table.name, self.condition()
        ((_, _, a, b, c),) = self.rows(table, 1)
        values = values_list([(a, b, c)])
        parent = table.parent and table.parent.name
        return rng.choice(
            (
                statement(f"DELETE FROM {name} WHERE {where}", Reference.DELETE),
                statement(f"DELETE FROM {name} WHERE {where} RETURNING id, n", Reference.DELETE),
                statement(f"UPDATE {name} SET n = n + 1 WHERE {where}"),
                statement(
                    f"UPDATE {name} SET (a, b, c) = {values} WHERE {where}", Reference.REFERENCING
                ),
                statement(
                    f"UPDATE {name} SET id = id + {IDS} WHERE {where} AND id < {IDS}",
                    Reference.REFERENCED,
                ),
                statement(
                    f"UPDATE {name} SET r = {rng.randrange(3)} WHERE {where}", Reference.REFERENCED
                ),
                statement(f"UPDATE {name} SET id = id, a = a WHERE {where}", Reference.REFERENCED),
                statement(
                    f"WITH gone AS (DELETE FROM {name} WHERE {where} RETURNING *) "
                    f"SELECT count(*) FROM gone LEFT JOIN {parent} p ON p.id = gone.a",
                    Reference.WITH,
                ),
            )
        )

    def definition_changes(self, table: Table) -> list[Statement]:
        name, key = table.name, f"{table.name}_key"
        drop = statement(f"ALTER TABLE {name} DROP CONSTRAINT {key}")
        spoil = statement(f"UPDATE {name} SET a = a + 1 WHERE {self.condition()} AND r = 0")
        type_ = self.rng.choice(("int", "bigint"))
        choices = [
            [drop, spoil, statement(table.key(), Reference.ADD)],
            [statement(f"TRUNCATE {name} CASCADE", Reference.TRUNCATE)],
            [statement(f"TRUNCATE {name}", Reference.TRUNCATE)],
            [statement(f"ALTER TABLE {name} ALTER a TYPE {type_}", Reference.RETYPE)],
        ]
        if not table.is_partitioned:
            validate = statement(
                f"ALTER TABLE {name} VALIDATE CONSTRAINT {key}", Reference.VALIDATE
            )
            choices.append([drop, spoil, statement(f"{table.key()} NOT VALID"), validate])
        return self.rng.choice(choices)

    def place_anew(self, table: Table) -> None:
        script = [f"SELECT dist_join.undistribute('{table.name}')"] * (table.placement != "local")
        table.placement = random_placement(self.rng, table.is_partitioned)
        for line in script + table.placing():
            self.transcript.append(f"{line};")
            self.report.count(Reference.MOVED.value)
            run(self.tested, line)

    def do(self, step: Statement) -> Outcome:
        expected = execute(self.plain, step)
        self.transcript.append(f"{step}  -- {expected}".replace("\\.  --", "\\.\n--"))
        self.report.count_statement(step.topics, expected.sqlstate)
        if expected.sqlstate not in INTENDED:
            raise Differs(f"on the plain tables: {expected}")
        got = execute(self.tested, step)
        are_rivals = expected.sqlstate in VIOLATIONS and got.sqlstate in VIOLATIONS
        if step.is_ordered and are_rivals and expected.message != got.message:
            raise Differs(f"another violation\n{got}")
        if not are_rivals and (problem := difference(step, expected, got)):
            raise Differs(problem)
        return expected

    def work(self) -> Statement:
        table = self.rng.choice(self.tables)
        return self.insertion(table) if self.rng.random() < 0.5 else self.change(table)

    def transaction(self) -> None:
        rng = self.rng
        self.do(statement(f"BEGIN ISOLATION LEVEL {rng.choice(LEVELS)}"))
        self.do(SAVEPOINT)
        for _ in range(rng.randint(2, 8)):
            which = rng.choice(
                ("ALL", *(f"{t.name}_key" for t in self.tables if "DEFERRABLE" in t.clauses))
            )
            mode = f"SET CONSTRAINTS {which} {rng.choice(('DEFERRED', 'IMMEDIATE'))}"
            step = rng.choices(
                (self.work(), statement(mode, Reference.SET_CONSTRAINTS), SAVEPOINT, ROLLBACK_TO),
                (8, 2, 2, 1),
            )[0]
            if self.do(step).sqlstate:
                self.do(ROLLBACK_TO)
        self.do(statement("COMMIT"))

    def play(self) -> None:
        roll, table = self.rng.random(), self.rng.choice(self.tables)
        if roll < 0.04:
            self.place_anew(table)
        elif roll < 0.12:
            steps = [statement("BEGIN"), *self.definition_changes(table), statement("COMMIT")]
            if any(self.do(step).sqlstate for step in steps):
                self.do(statement("ROLLBACK"))
        elif roll < 0.5:
            self.transaction()
        else:
            self.do(self.work())

    def check(self, number: int) -> tuple[int, str | None]:
        """Plays an episode. Returns its length and what went wrong."""
        self.rng = Random(f"{self.seed}/{number}")
        enabled, forced = self.rng.random() < 0.9, self.rng.random() < 0.5
        self.transcript = [f"SET dist_join.enabled = {enabled}; SET dist_join.force = {forced};"]
        run(self.tested, self.transcript[0])
        parts = [f"SELECT x::text, '{t.name}' FROM {t.name} x" for t in self.tables]
        everything = " UNION ALL ".join([*parts, "SELECT id::text, what FROM trail"])
        try:
            self.play()
            if rows := row_difference(run(self.plain, everything), run(self.tested, everything)):
                raise Differs(f"wrong contents afterwards\n{rows}")
        except Differs as differs:
            return ABANDON, str(differs)
        for session in (self.plain, self.tested):
            run(session, "DELETE FROM trail")
        return len(self.transcript) - 1, None
