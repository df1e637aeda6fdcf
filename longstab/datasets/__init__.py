"""Four public panels in long form. ``data/README.md``, shipped beside the files, gives sources, licences and credit."""

from pathlib import Path

import pandas as pd

__all__ = ["chickweight", "fertility", "pbcseq", "sleepstudy"]


def _read(name: str) -> pd.DataFrame:
    # A wheel carries the project's data/ inside this package; a checkout has it at the root.
    package = Path(__file__).parent
    folder = package / "data" if (package / "data").is_dir() else package.parents[1] / "data"
    return pd.read_csv(folder / f"{name}.csv")


def chickweight() -> pd.DataFrame:
    """Weights of 50 chicks on four diets, from hatching to day 21. Five chicks leave early.

    Returns
    -------
    pandas.DataFrame
        Columns ``chick``, ``day``, ``weight`` (grams) and ``diet`` (1 to 4). From R's package datasets.

    Examples
    --------
    >>> chickweight().shape
    (578, 4)
    """
    return _read("chickweight")


def sleepstudy() -> pd.DataFrame:
    """Reaction times of 18 subjects on each of ten days of a sleep-restriction study. The panel is balanced.

    Returns
    -------
    pandas.DataFrame
        Columns ``subject``, ``days`` and ``reaction`` (milliseconds). From R's package lme4.

    Examples
    --------
    >>> sleepstudy().shape
    (180, 3)
    """
    return _read("sleepstudy")


def pbcseq() -> pd.DataFrame:
    """Laboratory values of 312 patients with primary biliary cirrhosis, at 1 to 16 irregular visits.

    Returns
    -------
    pandas.DataFrame
        The columns of ``pbcseq`` in R's package survival, among them ``id``, ``day``, ``futime`` (days of follow-up)
        and ``status`` (0 censored, 1 transplant, 2 dead), with ``years`` (``day / 365.25``) and ``log_bili`` added.

    Examples
    --------
    >>> pbcseq()["id"].nunique()
    312
    """
    return _read("pbcseq")


def fertility() -> pd.DataFrame:
    """Births per woman in 210 countries, yearly from 1960 to 2011. Some series have gaps.

    Returns
    -------
    pandas.DataFrame
        Columns ``country``, ``year`` and ``fertility``. From the World Bank, by way of statsmodels.

    Examples
    --------
    >>> fertility()["country"].nunique()
    210
    """
    return _read("fertility")
