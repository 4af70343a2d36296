"""Random triggers whose effects do not depend on the order of the rows.

They write only to trail, by adding rows, and to tally, by adding to a number. No trigger reads
those two.
"""

from __future__ import annotations

from dataclasses import dataclass
from random import Random

from topics import Write

EVENTS = ("INSERT", "UPDATE", "DELETE")
NOTE = "INSERT INTO trail (id, a, b, t) SELECT {}, TG_NAME || ' ' || TG_OP"
READS, WRITES = Write.TRIGGER_READS, Write.TRIGGER_WRITES


@dataclass(frozen=True)
class Action:
    name: str
    timings: tuple[str, ...]
    body: str  # in which "it" is the new row, or the deleted one
    topics: tuple[Write, ...] = ()
    events: tuple[str, ...] = EVENTS
    level: str = "ROW"


BEFORE, AFTER, EITHER = ("BEFORE",), ("AFTER",), ("BEFORE", "AFTER")
SUMMARY = "count(*) % 50, sum(b) % 50"

# They fire in this order, so that census counts only for rows that will be written.
ACTIONS = (
    Action(
        "skip",
        BEFORE,
        "IF (it.id + it.b) % 4 = 0 THEN RETURN NULL; END IF",
        (Write.TRIGGER_SKIPS,),
    ),
    Action(
        "change",
        BEFORE,
        "it.t := left(it.b || coalesce(OLD.t, '-'), 6); it.a := (it.a + 1) % 50",
        (Write.TRIGGER_CHANGES,),
        EVENTS[:2],
    ),
    Action(
        "lookup",
        BEFORE,
        "it.b := coalesce((SELECT max(b) FROM {other} WHERE id = it.id), it.b)",
        (Write.TRIGGER_CHANGES, READS),
        EVENTS[:2],
    ),
    Action("refuse", EITHER, "IF it.b % 9 = 4 THEN RAISE 'no' USING TABLE = '{table}'; END IF"),
    Action("note", EITHER, NOTE.format("it.id, OLD.b, NEW.b"), (WRITES,)),
    Action("add", EITHER, "UPDATE tally SET b = (b + 1) % 50 WHERE id = it.id % 4", (WRITES,)),
    # It leaves out which row it was called for.
    Action("census", BEFORE, NOTE.format("0, count(*) % 50, 0") + " FROM {table}", (READS, WRITES)),
    Action("total", AFTER, NOTE.format(f"it.id, {SUMMARY}") + " FROM {table}", (READS, WRITES)),
    Action(
        "summary",
        EITHER,
        NOTE.format(f"1, {SUMMARY}") + " FROM {table}",
        (READS, WRITES),
        level="STATEMENT",
    ),
)


@dataclass(frozen=True)
class Trigger:
    action: Action
    timing: str
    events: tuple[str, ...]
    definition: tuple[str, ...]

    @property
    def topics(self) -> set[Write]:
        if self.action.level == "STATEMENT":
            return {Write.STATEMENT_TRIGGER, *self.action.topics}
        return {
            Write.AFTER_ROW if self.timing == "AFTER" else Write.BEFORE_ROW,
            *self.action.topics,
        }

    @property
    def reads_midway(self) -> bool:
        return self.timing == "BEFORE" and READS in self.action.topics


def random_trigger(rng: Random, action: Action, table: str, other: str) -> Trigger:
    timing = rng.choice(action.timings)
    events = tuple(rng.sample(action.events, rng.randint(1, len(action.events))))
    name = f"t{ACTIONS.index(action)}_{action.name}"
    on, when = " OR ".join(events), ""
    if action.name != "census":
        if rng.random() < 0.2:
            on = on.replace("UPDATE", "UPDATE OF b")
        if action.level == "ROW" and "DELETE" not in events and rng.random() < 0.3:
            when = " WHEN (NEW.b % 3 > 0)"
    function = f"""CREATE FUNCTION {table}_{name}() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE it record;
    BEGIN
        IF TG_OP = 'DELETE' THEN it := OLD; ELSE it := NEW; END IF;
        {action.body.format(table=table, other=other)};
        RETURN it;
    END $$"""
    trigger = (
        f"CREATE TRIGGER {name} {timing} {on} ON {table} "
        f"FOR EACH {action.level}{when} EXECUTE FUNCTION {table}_{name}()"
    )
    return Trigger(action, timing, events, (function, trigger))


def random_triggers(rng: Random, count: int, table: str, other: str) -> list[Trigger]:
    return [random_trigger(rng, action, table, other) for action in rng.sample(ACTIONS, count)]
