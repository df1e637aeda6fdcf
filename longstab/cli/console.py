"""What the commands print: results on standard output, and everything else on standard error."""

from __future__ import annotations

import json
import math
import re
import sys
from argparse import Namespace
from typing import Any

_OPTIONS = (
    "id|time|y|sheet|sep|decimal|dayfirst|na_values|encoding|representations|clusterer|n_boot|groups|strata|"
    "min_visits|since_first_visit|resampling|evaluate|fraction|noise|n_jobs|checkpoint"
)
# Advice from the library that reads otherwise at a shell.
_PHRASES = {
    "`dayfirst` to true or false": "--dayfirst or --no-dayfirst",
    "pd.Categorical(..., ordered=True)": "--time-order",
    "convert dates that are not written year first with pd.to_datetime(..., format=...)": "write dates year first",
    "screen_outliers=False": "--keep-outliers",
    "longstab.controls runs": "--controls runs",
}


def respell(message: str) -> str:
    """A message of the library, with options named as they are typed here."""
    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    pattern = rf"`({_OPTIONS})`|(?<![\w'\"/-])({_OPTIONS})=(?=[ ,.](?!\d)|$)"
    return re.sub(pattern, lambda match: "--" + (match[1] or match[2]).replace("_", "-"), message)


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def progress(args: Namespace, message: str) -> None:
    if not args.quiet:
        tell(message)


def finish(args: Namespace, text: str, facts: dict[str, Any]) -> None:
    """Print a command's result, as text or as JSON."""
    if args.json:
        print(json.dumps(_plain(facts), indent=2, allow_nan=False))
    elif not args.quiet:
        # A finished run must not fail on a console that lacks a letter of its summary.
        encoding = sys.stdout.encoding or "utf-8"
        print(respell(text).encode(encoding, "replace").decode(encoding))


def _plain(value: Any) -> Any:
    """A value that JSON can hold, with null for NaN."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
