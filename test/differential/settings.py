"""The settings that servers, rounds and queries run under."""

from __future__ import annotations

import re
from random import Random

from cluster import Cluster

FORCE = "SET LOCAL dist_join.force = on;"
VECTORS = "SET LOCAL dist_join.force_vector = on;"
MODES = {
    "default": "",
    "forced": FORCE,
    "no broadcast": FORCE + "SET LOCAL dist_join.enable_broadcast = off;",
    "no redistribute": FORCE + "SET LOCAL dist_join.enable_redistribute = off;",
    "little memory": FORCE + VECTORS + "SET LOCAL work_mem = '64kB';",
    "vectors": FORCE + VECTORS,
}

ZONES = ("UTC", "Asia/Kolkata", "America/Los_Angeles")
# They change how values are read or written.
UNUSUAL = {
    "timezone_abbreviations": ("India", "Australia"),
    "DateStyle": ("SQL, DMY", "Postgres, MDY", "German"),
    "IntervalStyle": ("sql_standard", "iso_8601", "postgres_verbose"),
    "quote_all_identifiers": ("on",),
    "array_nulls": ("off",),
    "bytea_output": ("escape",),
}

OBSERVERS = {
    # The hooks of one run inside ours, and those of the other around them.
    "shared_preload_libraries": "pg_stat_statements, dist_join, auto_explain",
    "pg_stat_statements.track": "all",
    "pg_stat_statements.track_planning": "on",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_verbose": "on",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_level": "debug5",  # the text is built, and not logged
}
OBSERVER_OPTIONS = {
    "log_format": ("text", "text", "json", "xml", "yaml"),
    "log_analyze": ("on", "on", "on", "off"),
    "log_timing": ("on", "off"),
    "log_buffers": ("on", "off"),
    "log_settings": ("on", "off"),
}


def for_query(rng: Random, has_arrays: bool) -> str:
    chosen = {"timezone": rng.choice(ZONES)}
    if rng.random() < 0.2:
        chosen |= {
            name: rng.choice(values) for name, values in UNUSUAL.items() if rng.random() < 0.4
        }
    if has_arrays:  # a Foreign Scan would refuse to read them
        chosen.pop("array_nulls", None)
    return " ".join(f"SET LOCAL {name} = '{value}';" for name, value in chosen.items()) + "\n"


def vary_observers(rng: Random, cluster: Cluster) -> None:
    for node in cluster.nodes:
        node.sql(
            "".join(
                f"ALTER DATABASE app SET auto_explain.{name} = {rng.choice(values)};"
                for name, values in OBSERVER_OPTIONS.items()
            )
        )


def for_session(mode: str) -> str:
    """Sets a mode beyond the transaction, in place of any other."""
    names = sorted(set(re.findall(r"SET LOCAL (\S+)", "".join(MODES.values()))))
    return "".join(f"RESET {name}; " for name in names) + MODES[mode].replace(" LOCAL", "")
