"""The command ``longstab``. `docs/command-line.md` describes it."""

from __future__ import annotations

import atexit
import gc
import logging
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from longstab.cli.console import drop_output, respell, tell
from longstab.cli.parser import make_parser

__all__ = ["main"]


def _report(kind: str, message: str, args: Namespace) -> None:
    tell(f"longstab: {kind}: {respell(message, vars(args))}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    That is 0 for success, 1 for input that was refused and 130 after Ctrl-C. Wrong usage exits with 2.

    Examples
    --------
    >>> main(["simulate", "classes", "--n", "2", "--visits", "3"])  # doctest: +ELLIPSIS
    id,time,y,...
    0
    """
    words = sys.argv[1:] if argv is None else argv
    if argv is None:  # The process is ours.
        # Imports, compiling and figures make millions of lasting objects, which each collection would search in vain.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    args = Namespace()
    try:
        args = (parser := make_parser(words[:1])).parse_args(words)
        if args.command == "run" and args.k is None and args.labels is None:
            parser.error("the following arguments are required: -k/--k")
        logging.getLogger("longstab").setLevel(logging.ERROR if args.quiet else logging.NOTSET)
        # Only now, since help needs none of this.
        from longstab.cli.commands import COMMANDS

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", str(message), args)
            COMMANDS[args.command](args)
        sys.stdout.flush()
    except BrokenPipeError:
        drop_output()
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _report("error", str(error) or type(error).__name__, args)
        return 1
    except KeyboardInterrupt:
        tell("longstab: interrupted")
        return 130
    return 0
