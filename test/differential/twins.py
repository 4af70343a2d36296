"""Small tables to write, each made twice: placed over the cluster, and as a plain table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from cluster import Cluster, Row, Session, run
from outcomes import Statement

# Every table has these, and g. Either id or r places a row.
COLUMNS = "id, r, a, b, t"
OWNER, USER = "twin_owner", "twin_user"
BOUNDS = {"range": ("FROM (0) TO (1)", "FROM (1) TO (3)"), "list": ("IN (0, 2)", "IN (1)")}
PLANNER_SWITCHES = ("seqscan", "indexscan", "hashjoin", "mergejoin", "nestloop", "hashagg", "sort")

Contents = Mapping[str, Sequence[Row]]  # by table


@dataclass(frozen=True)
class Twin:
    name: str
    placement: str = "hash"  # or range, list, replicated, local
    distributed_by: str = "id"
    has_key: bool = False
    has_check: bool = False
    has_not_null: bool = False
    has_generated: bool = False
    has_index: bool = False
    is_deferrable: bool = False  # its key
    has_policy: bool = False

    @property
    def is_partitioned(self) -> bool:
        return self.placement in BOUNDS

    @property
    def is_distributed(self) -> bool:
        return self.placement == "hash" or self.is_partitioned

    @property
    def has_strict_key(self) -> bool:
        """It is checked row by row, so the order of the rows can matter."""
        return self.has_key and not self.is_deferrable

    @property
    def key(self) -> str:
        return "id, r" if self.is_partitioned else "id"

    @property
    def has_unique_id(self) -> bool:
        return self.has_strict_key and self.key == "id"

    def definition(self) -> list[str]:
        name = self.name
        columns = [
            "id int",
            "r int DEFAULT 1",
            "a int" + " CHECK (a >= 0)" * self.has_check,
            "b int DEFAULT 7" + " NOT NULL" * self.has_not_null,
            "t text DEFAULT 'new'",
            "g int "
            + ("GENERATED ALWAYS AS (a + b) STORED" if self.has_generated else "DEFAULT 3"),
            *[f"PRIMARY KEY ({self.key})" + " DEFERRABLE" * self.is_deferrable] * self.has_key,
        ]
        script = [f"CREATE TABLE {name} ({', '.join(columns)})"]
        if self.is_partitioned:
            script[0] += f" PARTITION BY {self.placement} (r)"
            script += [
                f"CREATE TABLE {name}_part{n} PARTITION OF {name} FOR VALUES {bounds}"
                for n, bounds in enumerate(BOUNDS[self.placement])
            ]
        if self.has_policy:
            script += [
                f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY",
                f"CREATE POLICY some_rows ON {name} "
                "USING (coalesce(b, 0) % 16 <> 3) WITH CHECK (coalesce(a, 0) % 8 <> 3)",
            ]
        return script + [f"CREATE INDEX ON {name} (a)"] * self.has_index

    def placing(self) -> list[str]:
        if self.placement == "local":
            return []
        if self.placement == "replicated":
            return [f"SELECT dist_join.replicate('{self.name}')"]
        return [f"SELECT dist_join.distribute('{self.name}', '{self.distributed_by}')"]


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def values_list(rows: Sequence[Row]) -> str:
    return ", ".join(f"({', '.join(map(literal, row))})" for row in rows)


def all_rows(tables: Sequence[Twin]) -> Statement:
    return Statement(" UNION ALL ".join(f"SELECT '{t.name}', * FROM {t.name}" for t in tables))


def create_roles(cluster: Cluster) -> None:
    for role in (OWNER, USER):
        # Roles outlive the databases of earlier rounds.
        if not cluster.coordinator.sql(f"SELECT 1 FROM pg_roles WHERE rolname = '{role}'"):
            cluster.coordinator.sql(f"CREATE ROLE {role}")
        cluster.coordinator.sql(f"SELECT dist_join.grant_access('{role}')")


class Side:
    """One copy of the tables, in a schema of its own."""

    def __init__(self, cluster: Cluster, schema: str, settings: Sequence[str] = ()) -> None:
        self.cluster, self.schema, self.settings = cluster, schema, settings
        self.sessions: list[Session] = []
        self.loader = self.connect()
        run(self.loader, "SET session_replication_role = replica")  # fires no triggers

    def connect(self) -> Session:
        session = self.cluster.coordinator.connect()
        self.sessions.append(session)
        settings = (f"search_path = {self.schema}", "statement_timeout = '20s'", *self.settings)
        run(session, "; ".join(f"SET {setting}" for setting in settings))
        return session

    def close(self) -> None:
        for session in self.sessions:
            session.close()

    def create(self, tables: Sequence[Twin], script: Sequence[str]) -> None:
        session = self.connect()
        run(session, f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
        run(session, f"GRANT USAGE ON SCHEMA {self.schema} TO PUBLIC")
        run(session, "; ".join([line for t in tables for line in t.definition()] + [*script]))
        self.place(session, tables)
        session.close()

    def place(self, session: Session, tables: Sequence[Twin]) -> None:
        pass

    def arrange(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows

    def load(self, contents: Contents) -> None:
        script = [f"DELETE FROM {name}" for name in contents]
        script += [
            f"INSERT INTO {name} ({COLUMNS}) VALUES {values_list(self.arrange(rows))}"
            for name, rows in contents.items()
            if rows
        ]
        run(self.loader, "; ".join(script))


class Placed(Side):
    def place(self, session: Session, tables: Sequence[Twin]) -> None:
        for table in tables:
            for line in table.placing():
                run(session, line)


class Control(Side):
    """Plain too, with another row order and other plans. It can differ only by the test's fault."""

    def __init__(self, cluster: Cluster, schema: str, rng: Random) -> None:
        switches = [f"enable_{name} = off" for name in PLANNER_SWITCHES if rng.random() < 0.5]
        super().__init__(cluster, schema, switches)
        self.rng = rng

    def arrange(self, rows: Sequence[Row]) -> Sequence[Row]:
        return self.rng.sample(rows, len(rows))


def both_sides(cluster: Cluster, seed: int, is_control: bool) -> tuple[Side, Side]:
    """The plain side and the one under test, in a new database."""
    cluster.reset()
    create_roles(cluster)
    plain = Side(cluster, "plain", ["dist_join.enabled = off"])
    if is_control:
        return plain, Control(cluster, "public", Random(seed))
    return plain, Placed(cluster, "public")
