"""What the modes that write can generate, and whether a run has covered it."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum

from report import LONG_RUN, Report

MAX_ERRORS = 0.15  # statements that fail on both sides would pass every comparison


class Topic(Enum):
    """Something that a long run must have generated."""


class Write(Topic):
    ONE_ROW = "INSERT of one row"
    VALUES = "INSERT of a list"
    INSERT_SELECT = "INSERT SELECT"
    INSERT_ITSELF = "INSERT from its target"
    DO_NOTHING = "DO NOTHING"
    DO_UPDATE = "DO UPDATE"
    COPY = "COPY"
    UPDATE = "UPDATE"
    UPDATE_FROM = "UPDATE FROM"
    MULTI_SET = "multi-column SET"
    BY_KEY = "subqueries on the key"
    DELETE = "DELETE"
    USING = "DELETE USING"
    JOINS_ITSELF = "target joined to itself"
    GROUPED = "grouped source"
    MERGE = "MERGE"
    MERGE_INSERT = "MERGE with INSERT"
    MERGE_UPDATE = "MERGE with UPDATE"
    MERGE_DELETE = "MERGE with DELETE"
    MERGE_NOTHING = "MERGE with DO NOTHING"
    BY_SOURCE = "NOT MATCHED BY SOURCE"
    MERGE_RETURNING = "MERGE with RETURNING"
    MERGE_IN_WITH = "MERGE in WITH"
    OLD_NEW = "RETURNING old and new"
    DISTRIBUTED = "distributed target"
    RANGE = "target partitioned by range"
    LIST = "target partitioned by list"
    KEY_CHANGE = "change of the distribution key"
    PARTITION_CHANGE = "change of a range or list key"
    PERMUTATION = "rows that swap keys"
    SET_CONSTRAINTS = "SET CONSTRAINTS"
    CURRENT_OF = "CURRENT OF"
    ROW_SECURITY = "table with a policy"
    CHECK_OPTION = "CHECK OPTION"
    NOW = "now()"
    MANY_MATCHES = "several matches for a row"
    SUBQUERY = "subquery"
    WITH = "writable WITH"
    WITH_TWICE = "WITH that writes a table twice"
    WITH_READ = "WITH whose table is read again"
    MOVE = "rows moved by WITH"
    RETURNING = "RETURNING"
    BEFORE_ROW = "BEFORE row trigger"
    AFTER_ROW = "AFTER row trigger"
    STATEMENT_TRIGGER = "statement trigger"
    TRIGGER_READS = "trigger that reads"
    TRIGGER_WRITES = "trigger that writes"
    TRIGGER_CHANGES = "trigger that changes NEW"
    TRIGGER_SKIPS = "trigger that skips"
    STABLE = "stable function"
    VOLATILE_READS = "volatile function that reads"
    VOLATILE_WRITES = "volatile function that writes"
    READS_TARGET = "function that reads the target"
    WRITES_SOURCE = "function that writes the source"
    SQL = "sql routine"
    PLPGSQL = "plpgsql routine"
    EXCEPTION = "EXCEPTION block"
    CURSOR = "cursor"
    FETCH_AFTER_WRITE = "FETCH after a write"
    BACKWARD = "FETCH backward"
    HOLD = "FETCH after COMMIT"
    LOCK = "row lock"
    ROLLBACK_TO = "ROLLBACK TO"
    RELEASE = "RELEASE"
    GENERIC = "generic plan"
    CTID = "ctid"
    XMIN = "xmin"
    SET_ROLE = "SET ROLE in a transaction"
    DEFINER = "SECURITY DEFINER"
    VIEW = "another owner's view"
    DISABLED = "dist_join.enabled off"
    DEFAULT = "default"
    FORCED = "forced"
    NO_BROADCAST = "no broadcast"
    NO_REDISTRIBUTE = "no redistribute"
    LITTLE_MEMORY = "little memory"
    VECTORS = "vectors"
    BLOCK = "transaction block"
    AUTOCOMMIT = "no transaction block"
    NOT_NULL_ERROR = "23502"
    UNIQUE_ERROR = "23505"
    CHECK_ERROR = "23514"
    TRIGGER_ERROR = "P0001"
    CARDINALITY_ERROR = "21000"
    POLICY_ERROR = "42501"
    CHECK_OPTION_ERROR = "44000"


FIRST_VERSIONS: dict[Topic, int] = {
    Write.BY_SOURCE: 17,
    Write.MERGE_RETURNING: 17,
    Write.MERGE_IN_WITH: 17,
    Write.OLD_NEW: 18,
}


class Race(Topic):
    READ_COMMITTED = "READ COMMITTED"
    REPEATABLE_READ = "REPEATABLE READ"
    SERIALIZABLE = "SERIALIZABLE"
    UPDATE = "UPDATE"
    DELETE = "DELETE"
    INSERT = "INSERT"
    UPSERT = "ON CONFLICT"
    INSERT_SELECT = "INSERT SELECT"
    MERGE = "MERGE"
    TRIGGER = "trigger"
    JOIN = "join"
    VOLATILE = "volatile function"
    STABLE = "stable function"
    FOR_UPDATE = "FOR UPDATE"
    FOR_NO_KEY_UPDATE = "FOR NO KEY UPDATE"
    FOR_SHARE = "FOR SHARE"
    FOR_KEY_SHARE = "FOR KEY SHARE"
    NOWAIT = "NOWAIT"
    SKIP_LOCKED = "SKIP LOCKED"
    LIMIT = "lock with LIMIT"
    QUEUE = "job queue"
    TIMEOUT = "lock_timeout that expired"
    FETCH = "FETCH"
    LOCKING_FETCH = "FETCH that locks"
    ROLLBACK_TO = "ROLLBACK TO"
    WAIT = "wait"
    RECHECK = "write that went on after a COMMIT"
    UNIQUE_WAIT = "duplicate key after a wait"
    UNIQUE_ERROR = "23505"
    SERIALIZATION_ERROR = "40001"
    LOCK_ERROR = "55P03"


class TopicReport(Report):
    def __init__(self, topics: type[Topic], version: int) -> None:
        super().__init__()
        self.names = [topic.value for topic in topics if FIRST_VERSIONS.get(topic, 0) <= version]

    def count_statement(self, topics: Iterable[Topic], sqlstate: str) -> None:
        self.count("queries", *(topic.value for topic in topics))
        if sqlstate:
            self.count("errors", sqlstate)

    def conclude(self, whole_run: bool) -> bool:
        counts = self.counts
        for failure in self.shortest.values():
            print(f"\nFAILED: {failure}")
        print(
            f"\n{counts['queries']} statements: {counts['failed']} failed, "
            f"{counts['errors']} were errors on the plain tables"
        )
        for symptom, times in self.skips.most_common():
            print(f"Cut short {times}: {symptom}")
        print("Statements with", ", ".join(f"{name}: {counts[name]}" for name in self.names))
        missed = [name for name in self.names if not counts[name]]
        if missed and counts["queries"] >= LONG_RUN:
            print(f"FAILED: no statement had {' or '.join(missed)}")
            return False
        if whole_run and counts["errors"] > max(20, MAX_ERRORS * counts["queries"]):
            print(f"FAILED: more than {MAX_ERRORS:.0%} were errors on the plain tables")
            return False
        return not counts["failed"]
