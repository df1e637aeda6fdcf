"""The site: ``sphinx-build -W docs docs/_build/html``. It runs the vignettes, and needs no network."""

import shutil
from pathlib import Path

import longstab

project, author, release = "longstab", "The longstab developers", longstab.__version__
copyright = author
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "conf.py", "images/*.py", "vignettes/results"]
html_theme = "furo"
html_static_path, html_css_files = ["_static"], ["outputs.css"]
html_title = f"longstab {release}"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"  # Progress bars.

default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False

# Sphinx reads one folder. The copy also keeps the files that the vignettes write out of the repository.
here = Path(__file__).parent
shutil.rmtree(here / "vignettes", ignore_errors=True)
shutil.copytree(here.parent / "vignettes", here / "vignettes")
