import numpy as np
import pytest
from statsmodels.datasets import fertility as world_bank

from longstab import datasets


@pytest.mark.parametrize(
    ("name", "columns", "subjects", "rows"),
    [
        ("chickweight", ["chick", "day", "weight"], 50, 578),
        ("sleepstudy", ["subject", "days", "reaction"], 18, 180),
        ("pbcseq", ["id", "years", "log_bili"], 312, 1945),
        ("fertility", ["country", "year", "fertility"], 210, 10284),
    ],
)
def test_a_panel_has_one_complete_row_a_visit(name, columns, subjects, rows):
    frame = getattr(datasets, name)()[columns]
    assert (frame[columns[0]].nunique(), len(frame)) == (subjects, rows)
    assert frame.notna().all(axis=None)
    assert not frame.duplicated(columns[:2]).any()


def test_sleepstudy_has_the_line_that_lme4_prints():
    frame = datasets.sleepstudy()
    np.testing.assert_allclose(np.polyfit(frame.days, frame.reaction, 1), [10.467, 251.405], atol=1e-3)


def test_derived_columns_of_pbcseq():
    frame = datasets.pbcseq()
    np.testing.assert_allclose(frame.years * 365.25, frame.day)
    np.testing.assert_allclose(np.exp(frame.log_bili), frame.bili)


def test_fertility_keeps_every_value_of_its_source():
    source = world_bank.load_pandas().data.set_index("Country Name").filter(regex=r"^\d{4}$").rename(columns=int)
    ours = datasets.fertility().pivot(index="country", columns="year", values="fertility")
    np.testing.assert_allclose(ours.reindex_like(source), source)
