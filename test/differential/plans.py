"""What EXPLAIN says that a query did."""

from __future__ import annotations

import re

# In the text of EXPLAIN ANALYZE.
MECHANISMS = {
    "a run-time filter": r"filtered=[1-9]",
    "a skew stream": r"PART REDISTRIBUTE.*\(actual",
    "a restart": r"Restarts Without Broadcast",
    "a shared stream": r"Shared Stream",
    "requests": r"AS MATERIALIZED \(SELECT \*, row_number",
    "a first page": r"First Page",
    "a page too short": r"Pages Too Short",
    "a spilled vector node": r"Spilled Partitions",
    "a filtered vector scan": r"Removed by Run-time Filter",
}


def mechanisms(plan: list[str]) -> list[str]:
    return [name for name, sign in MECHANISMS.items() if re.search(sign, "\n".join(plan))]


def has_vectors(plan: list[str]) -> bool:
    return any(re.search(r"Vector (Seq Scan|Hash|Aggregate)", line) for line in plan)


def is_distributed(plan: list[str]) -> bool:
    """There is a GATHER, and outside of GATHERs no join and no foreign scan."""
    gathers, remote_below = 0, None
    for line in plan:
        indent = len(line) - len(line.lstrip())
        if remote_below is not None and indent > remote_below:
            continue
        remote_below = None
        if "(type: GATHER)" in line:
            gathers, remote_below = gathers + 1, indent
        elif re.search(r"Join$|Nested Loop|Foreign Scan", line):
            return False
    return gathers > 0


def writes_on_datanodes(plan: list[str]) -> bool:
    """A GATHER has the datanode's own Insert, Update, Delete or Merge below it."""
    gather = None
    for line in plan:
        indent = len(line) - len(line.lstrip())
        if gather is None or indent <= gather:
            gather = indent if "(type: GATHER)" in line else None
        elif re.search(r"\b(Insert|Update|Delete|Merge) on ", line):
            return True
    return False
