"""Options read off the library's signatures and docstrings, so that a new one needs no second listing."""

from __future__ import annotations

import inspect
import re
from argparse import BooleanOptionalAction, Namespace, _ActionsContainer
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from longstab.cli import syntax
from longstab.cli.console import printable

Settings = dict[str, Any]  # For argparse's `add_argument`.

SEVERAL: Settings = {"nargs": "+", "action": "extend"}
# By the first type in an annotation. Any other is text.
BY_TYPE: dict[str, Settings] = {
    "bool": {"action": BooleanOptionalAction},
    "int": {"type": syntax.whole(0), "metavar": "N"},
    "float": {"type": float, "metavar": "X"},
    "Numbers": {"type": float, "metavar": "X", **SEVERAL},
    "Sequence[float]": {"type": float, "metavar": "X", **SEVERAL},
    "tuple[str, ...]": {"metavar": "COLUMN", **SEVERAL},
    "tuple[int, ...]": {"type": syntax.whole(0), "metavar": "N", **SEVERAL},
    "Labels": {"metavar": "COLUMN"},
}


class ParameterDoc(NamedTuple):
    """What a docstring says of a parameter."""

    kind: str = ""
    text: str = ""

    @property
    def choices(self) -> list[str]:
        return re.findall(r'"(\w+)"', self.kind.partition("}")[0]) if self.kind.startswith("{") else []

    @property
    def first_sentence(self) -> str:
        """The first sentence, in the style of argparse's own help."""
        sentence = re.split(r"\.(?: (?=[A-Z\"`\d])|$)", self.text)[0].replace("`", "").replace("%", "%%")
        return printable(re.sub(r"^[A-Z](?![A-Z])", lambda first: first[0].lower(), sentence))


def entries(*sources: object) -> dict[str, ParameterDoc]:
    """The numpydoc Parameters of these objects, by name. An entry that only points elsewhere yields to a later one."""
    found: dict[str, ParameterDoc] = {}
    for source in reversed(sources):
        section = (inspect.getdoc(source) or "").partition("Parameters\n----------\n")[2].partition("\n\n")[0]
        for names, kind, text in re.findall(r"^(\w[\w, ]*?)(?: : (.*))?$((?:\n    .*)*)", section, re.MULTILINE):
            if kind:
                found |= dict.fromkeys(names.split(", "), ParameterDoc(kind, " ".join(text.split())))
    return found


def parameters(source: Callable[..., object]) -> dict[str, str]:
    """The names of the parameters that have a default, each with the first type in its annotation."""
    listed = inspect.signature(source).parameters.values()
    return {each.name: str(each.annotation).split(" | ")[0] for each in listed if each.default is not each.empty}


def add_options(
    group: _ActionsContainer,
    source: Callable[..., object],
    described: Mapping[str, ParameterDoc],
    *,
    omit: Collection[str] = (),
    special: Mapping[str, Settings] | None = None,
    step: str = "",
    ambiguous: Collection[str] = (),
) -> None:
    """An option for each parameter of `source`, which is None unless it is given.

    Those of a `step` beside the main analysis are kept as ``step.name``, and typed with its name where `ambiguous`.
    """
    defaults = inspect.signature(source).parameters
    for name, kind in parameters(source).items():
        if name in omit:
            continue
        entry, default = described.get(name, ParameterDoc()), defaults[name].default
        stated = re.search(r"default (\S+)", entry.kind)
        default = " ".join(map(str, default)) if isinstance(default, tuple) else default
        default = stated[1].strip('",') if stated else default
        purpose = entry.first_sentence + ("" if default is None or kind == "bool" else f" (default: {default})")
        settings = BY_TYPE.get(kind, {"choices": entry.choices} if entry.choices else {"metavar": "TEXT"})
        flag = f"{step}_{name}" if name in ambiguous else name
        own: Settings = {"help": purpose.strip()} | settings | (special or {}).get(name, {})
        group.add_argument(f"--{flag.replace('_', '-')}", dest=f"{step}.{name}" if step else name, **own)


def given_for(args: Namespace, step: str) -> dict[str, Any]:
    """The options of a step that were given, under their names in Python."""
    own = {name: value for name, value in vars(args).items() if name.startswith(f"{step}.") and value is not None}
    return {name.removeprefix(f"{step}."): value for name, value in own.items()}
