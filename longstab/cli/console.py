"""What the commands print: results on standard output, and everything else on standard error."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

# Advice in the library's errors and warnings that reads otherwise at a shell.
_PHRASES = {
    "`dayfirst` to true or false": "--dayfirst or --no-dayfirst",
    "pd.Categorical(..., ordered=True)": "--time-order",
    "convert dates that are not written year first with pd.to_datetime(..., format=...)": "write dates year first",
    "in a new column, and": """with --define "ill = state == 'poor'" or the like, and""",
    "check=False": "--no-check",
    "use_event=True": "--use-event",
    "screen_outliers=False": "--keep-outliers",
    "pass allow_repeats=True": "use --allow-repeats",
}


def respell(message: str, options: Iterable[str] = ()) -> str:
    """An error or a warning of the library, with these options named as they are typed here."""
    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    message = re.sub(r"\b(na_values|time|y)=\[([^]]*)\]", _with_values, message)
    message = re.sub(r"""\b(family|exposure|trials)=(['"])(\w+)\2""", r"--\1 \3", message)
    names = "|".join({"id", *(name for name in options if name.isidentifier())})
    pattern = rf"`({names})`|(?<![\w'\"/-])({names})=(?=[ ,.](?!\d)|$)"
    return re.sub(pattern, lambda match: "--" + (match[1] or match[2]).replace("_", "-"), message)


def _with_values(match: re.Match[str]) -> str:
    """na_values=[-99, 999] as --na-values -99 999."""
    option = "--" + match[1].replace("_", "-")
    return f"{option} {match[2].replace(', ', ' ') or 'with nothing after it'}".removesuffix(" ...")


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def progress(args: Namespace, message: str) -> None:
    if not args.quiet:
        tell(message)


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "replace").decode(encoding)


def say(args: Namespace, text: str) -> None:
    """Print a result as text, unless that was declined. A run must outlive a console that cannot show it."""
    if not (args.json or args.quiet):
        try:
            print(printable(text), flush=True)
        except BrokenPipeError:
            drop_output()


def drop_output() -> None:
    """The reader, such as `head`, has had enough. Without this, every later flush would fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def finish(args: Namespace, text: str, facts: dict[str, Any]) -> None:
    """Print a command's last words, or all of its result as JSON."""
    say(args, text)
    if args.json:
        print(json.dumps(_plain(facts), indent=2, allow_nan=False))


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
