"""What the user can set for every benchmark, as in `make bench SCALE=0.1`."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def positive(name: str, parse: Callable[[str], Number], default: str) -> Number:
    text = os.environ.get(name) or default
    try:
        if parse(text) > 0:
            return parse(text)
    except ValueError:
        pass
    sys.exit(f'{name} must be a positive number such as {default}, not "{text}"')


SCALE = positive("SCALE", float, "1.0")
ROUNDS = positive("ROUNDS", int, "3")
DATANODES = positive("DATANODES", int, "4")


def scaled(rows: int) -> int:
    return max(1, int(rows * SCALE))
