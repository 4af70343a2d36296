"""Random updates of the columns that place a row, or that are its unique key."""

from __future__ import annotations

from clauses import Clauses
from topics import Write
from twins import Twin
from world import IDS


class KeyChanges(Clauses):
    def change_strict_key(self, table: Twin) -> str:
        """No row takes a key that another frees: the new values are outside the WHERE."""
        if table.is_partitioned and self.chance(0.6):
            old, new = self.rng.sample(range(3), 2)
            column, value, chosen = "r", str(new), f"x.r = {old}"
            taken = f"s.id = x.id AND s.r = {new}"
        else:
            column, value = "id", f"(x.id + {self.rng.randrange(1, IDS, 2)}) % {IDS}"
            chosen, taken = f"x.id % 2 = {self.constant(2)}", f"s.id = {value}"
        self.note_key_change(table, column)
        rest, scope = self.joined(table, "FROM", Write.UPDATE_FROM)
        if self.chance(0.7):
            chosen += f" AND NOT EXISTS (SELECT FROM {table.name} s WHERE {taken})"
        others = f", {self.assignments(table, scope)}" if self.chance(0.5) else ""
        change = f"UPDATE {self.target(table)} x SET {column} = {value}{others}"
        return f"{change} {rest} AND {chosen}{self.returning(table, scope)}"

    def permute_key(self, table: Twin) -> str:
        """Rows take each other's keys, which a deferrable key allows."""
        self.topics.add(Write.PERMUTATION)
        self.note_key_change(table, "id")
        value = self.rng.choice((f"{IDS - 1} - x.id", f"(x.id + {self.constant(IDS)}) % {IDS}"))
        return f"UPDATE {table.name} x SET id = {value}{self.returning(table, ['x'])}"

    def change_key(self, table: Twin) -> str:
        """For a table without a census."""
        self.topics.add(Write.UPDATE)
        self.aim(table, "UPDATE")
        if table.has_strict_key:
            return self.change_strict_key(table)
        if table.is_deferrable and self.chance(0.7):
            return self.permute_key(table)
        rest, scope = self.joined(table, "FROM", Write.UPDATE_FROM)
        assignments = self.assignments(table, scope, self.free_keys(table, 1))
        change = f"UPDATE {self.target(table)} x SET {assignments}"
        return f"{change} {rest}{self.returning(table, scope)}"
