"""Tests of optional dependencies skip where those are missing, and fail instead if LONGSTAB_REQUIRE_ALL is set."""

import importlib
import os
import shutil

import pytest


def missing(reason):
    if os.environ.get("LONGSTAB_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require(module):
    try:
        return importlib.import_module(module)
    except ImportError as error:
        return missing(f"{module} is not installed: {error}")


def require_program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")
