"""What the package's source may use of numba and llvmlite, and where it may define helpers."""

import ast
import re
from pathlib import Path

import pytest

import longstab

PACKAGE = Path(longstab.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))}

# numba's manual describes its two modules from `core`, under "Event API" and "Example: an interval type".
DOCUMENTED = re.compile(
    r"numba(\.(__version__|njit|config|TypingError|types|extending|core\.event|core\.cgutils)(\.[a-zA-Z]\w*)*)?"
    r"|llvmlite(\.(__version__|ir|binding)(\.[a-zA-Z]\w*)*)?"
)


def private_names(source):
    """Names from numba or llvmlite that are not documented, and any private attribute or option in a file with them."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    imported = {name: full for name, full in imported.items() if full.startswith(("numba", "llvmlite"))}
    if not imported:
        return set()

    used, words = set(imported.values()), set()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and re.fullmatch(r"[\w.]+", rest):
                used.add(f"{imported[first]}.{rest}")
            words.add(node.attr)
        elif isinstance(node, ast.keyword):
            words.add(node.arg)
        elif isinstance(node, ast.Constant):
            words.add(node.value)
        elif isinstance(node, ast.ClassDef):  # A private method could override one of numba's.
            words.update(each.name for each in node.body if node.bases and isinstance(each, ast.FunctionDef))
    private = {word for word in words if isinstance(word, str) and re.fullmatch(r"_[a-zA-Z]\w*", word)}
    return {name for name in used if not DOCUMENTED.fullmatch(name)} | private


def test_the_only_private_name_of_numba_in_use_is_the_option_nrt():
    found = {(path.name, name) for path, text in SOURCES.items() if "numba" in text for name in private_names(text)}
    assert found == {("jit.py", "_nrt")}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from numba.core import caching", "numba.core.caching"),
        ("import numba; numba.np.arrayobj", "numba.np.arrayobj"),
        ("from numba.extending import _Intrinsic", "numba.extending._Intrinsic"),
        ("import numba; numba.njit(f)._cache = None", "_cache"),
        ("import numba; numba.njit(_dbg_optnone=True)", "_dbg_optnone"),
        (
            "from numba import types\nclass T(types.Type):\n def _determine_array_spec(self): ...",
            "_determine_array_spec",
        ),
    ],
)
def test_the_scan_finds_private_names(source, name):
    assert name in private_names(source)


def test_helpers_outside_kernels_serve_only_their_own_file():
    """The cache watches the folder `kernels` and a kernel's own file, and no other."""
    defined = re.compile(r"^@(?:helper|inlined|intrinsic|method)\b.*\ndef (\w+)", re.MULTILINE)
    outside = [text for path, text in SOURCES.items() if path.parent.name != "kernels"]
    assert all(name.startswith("_") for text in outside for name in defined.findall(text))
