"""Whether joined writes run on the datanodes. On the coordinator they would pass every test."""

from __future__ import annotations

from collections.abc import Set

from topics import Topic, TopicReport, Write

MIN_SHARE, MIN_SHARE_OF_FORM = 0.5, 0.25
MIN_PLANS = 20  # to judge a share

# A statement is of the first form that it has.
FORMS = {
    Write.MERGE: "MERGE",
    Write.DO_UPDATE: "DO UPDATE",
    Write.DO_NOTHING: "DO NOTHING",
    Write.INSERT_SELECT: "INSERT SELECT",
    Write.INSERT_ITSELF: "INSERT SELECT",
    Write.UPDATE_FROM: "UPDATE FROM",
    Write.USING: "DELETE USING",
    Write.SUBQUERY: "subquery",
}
# With one of these a write may stay on the coordinator, or joins nothing.
EXCUSES = {
    *(Write.BEFORE_ROW, Write.AFTER_ROW, Write.ROW_SECURITY, Write.CHECK_OPTION),
    *(Write.KEY_CHANGE, Write.PARTITION_CHANGE, Write.CURRENT_OF, Write.CTID, Write.XMIN),
    *(Write.STABLE, Write.VOLATILE_READS, Write.VOLATILE_WRITES, Write.READS_TARGET),
    *(Write.WITH, Write.LOCK, Write.ONE_ROW, Write.VALUES),
}
FORCING = {Write.FORCED, Write.NO_BROADCAST, Write.NO_REDISTRIBUTE, Write.LITTLE_MEMORY}


def form_of(topics: Set[Topic]) -> str | None:
    """Of a write that ought to run on the datanodes. Costs alone would not send tables so small."""
    if Write.DISTRIBUTED not in topics or topics & EXCUSES or not topics & FORCING:
        return None
    return next((form for topic, form in FORMS.items() if topic in topics), None)


class WriteReport(TopicReport):
    def __init__(self, version: int, is_control: bool) -> None:
        super().__init__(Write, version)
        self.judges_plans = not is_control

    def count_plan(self, form: str, is_on_datanodes: bool) -> None:
        for name in (form, "all"):
            self.count(f"planned {name}", *[f"sent {name}"] * is_on_datanodes)

    def conclude(self, whole_run: bool) -> bool:
        passed = super().conclude(whole_run)
        if not (self.judges_plans and whole_run):
            return passed
        print("Joined writes that ran on the datanodes:")
        minimums = dict.fromkeys(FORMS.values(), MIN_SHARE_OF_FORM) | {"all": MIN_SHARE}
        for form, least in minimums.items():
            planned, sent = self.counts[f"planned {form}"], self.counts[f"sent {form}"]
            is_low = planned >= MIN_PLANS and sent < least * planned
            verdict = f"  FAILED: fewer than {least:.0%}" * is_low
            print(f"  {form:14}{sent:6} of {planned:<6}{sent / max(1, planned):5.0%}{verdict}")
            passed &= not is_low
        return passed
