"""Arguments that name one of a few alternatives."""

from collections.abc import Sequence

from warpwave.ops.checks import Checks


def check_choice(checks: Checks, name: str, choices: Sequence[str]) -> None:
    value = checks[name]
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        checks.fail(name, f"is {value!r}", " or ".join(map(repr, choices)), error)
