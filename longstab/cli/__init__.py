"""The command ``longstab``. `docs/command-line.md` describes it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence

from longstab.cli.console import drop_output, respell, tell
from longstab.cli.parser import make_parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    That is 0 for success, 1 for input that was refused and 130 after Ctrl-C. Wrong usage exits with 2.

    Examples
    --------
    >>> main(["simulate", "classes", "--n", "2", "--visits", "3"])  # doctest: +ELLIPSIS
    id,time,y,...
    0
    """
    args = make_parser().parse_args(argv)
    try:
        # Only now, since help needs none of this.
        from longstab.cli.commands import COMMANDS

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"longstab: warning: {respell(str(message))}")
            COMMANDS[args.command](args)
        sys.stdout.flush()
    except BrokenPipeError:
        drop_output()
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        tell(f"longstab: error: {respell(str(error)) or type(error).__name__}")
        return 1
    except KeyboardInterrupt:
        tell("longstab: interrupted")
        return 130
    return 0
