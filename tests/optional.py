"""Tests of optional dependencies skip where those are missing, and fail instead if LONGSTAB_REQUIRE_ALL is set."""

import importlib
import os
import shutil
import subprocess
from functools import cache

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


@cache
def _r_has(package):
    return not subprocess.run([shutil.which("Rscript"), "-e", f"library({package})"], capture_output=True).returncode


def require_r(*packages):
    """The path of an Rscript that has these packages."""
    rscript = require_program("Rscript")
    for package in packages:
        if not _r_has(package):
            missing(f"R has no package {package}")
    return rscript


@cache
def _bridge_fault():
    from longstab.r.process import versions

    try:
        versions("mclust")
        versions("lme4")
    except ImportError as error:
        return str(error).partition("Here: ")[2]
    return None


def require_bridge():
    """R, mclust, lme4 and an rpy2 that fits that R. rpy2 can be installed and still fail to start."""
    if (fault := _bridge_fault()) is not None:
        missing(f"longstab.r does not work here: {fault}")
