"""Panels and short cuts that the tests of the core share."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import longstab
from longstab import datasets, simulate
from longstab.engine import Options, specify
from longstab.mixture.search import Search

COLUMNS = {"id": "id", "time": "time", "y": "y"}
RAGGED = {"keep": (2, 8), "jitter": 0.3}
LINES = {"representation": "ols", "family": "normal"}  # The model of lcmm, whatever the data would choose.


def bundled(name):
    """A bundled panel with the columns id, time and y."""
    names = {
        "chickweight": ("chick", "day", "weight"),
        "sleepstudy": ("subject", "days", "reaction"),
        "pbcseq": ("id", "years", "log_bili"),
        "fertility": ("country", "year", "fertility"),
    }[name]
    frame = getattr(datasets, name)().rename(columns=dict(zip(names, COLUMNS, strict=True)))
    return frame.assign(time=frame.time - 1960) if name == "fertility" else frame


def run(frame, **options):
    return longstab.stability(frame, **{**COLUMNS, "k": 2, "n_boot": 12, "rng": 0, "n_jobs": 1} | options)


def features(frame, representation, **options):
    return longstab.represent(frame, representation=representation, **COLUMNS | options)


def specified(data, k=2, **options):
    return specify(data, Options(**options), k)


def search(*seeds, thorough=False):
    return Search(np.array(seeds, np.uint64), thorough)


def bound(analysis, weights=None):
    """The analysis's only method, on these draws or on all subjects."""
    (method,) = analysis.methods.values()
    return method.bind(analysis.data, analysis.everyone if weights is None else weights)


def repeated(frame, counts):
    """The frame with each subject as often as it was drawn, under new ids in the same order."""
    drawn = np.repeat(np.unique(frame.id), counts)
    copies = frame.set_index("id").loc[drawn].reset_index()
    return copies.assign(id=np.repeat(np.arange(len(drawn)), frame.groupby("id").size()[drawn]))


@st.composite
def ragged_panels(draw):
    visits = draw(st.integers(3, 9))
    return simulate.classes(
        draw(st.sampled_from(["level", "slope", "shape"])),
        n=draw(st.integers(30, 90)),
        separation=draw(st.floats(0, 8)),
        visits=visits,
        jitter=draw(st.sampled_from([0, 0.4])),
        keep=(draw(st.integers(1, visits)), visits),
        rng=draw(st.integers(0, 10**6)),
    )


def dying(seed, n=300, apart=0.0, link=0.0):
    """Yearly visits until death. A class that is `apart` rises faster and dies sooner; `link` ties death to slopes."""
    rng = np.random.default_rng(seed)
    group, (level, slope) = (rng.random(n) < 0.4) & (apart > 0), rng.normal(size=(2, n))
    life = np.where(group, 4, 8) * (rng.exponential(size=n) / np.exp(link * slope)) ** (1 / 1.5)
    who, time = np.nonzero(np.arange(8) <= life[:, None])
    curves = (level + apart * group)[who] + (slope + apart * group)[who] * time / 4
    columns = {"id": who, "time": time, "y": curves + 0.7 * rng.normal(size=len(who)), "group": group[who]}
    return pd.DataFrame(columns | {"end": np.minimum(life, 8)[who], "died": life[who] < 8})


def rising(kind, n=60, seed=0):
    """Six visits, at which the second half of the subjects rise. Counts come with their `years` at risk."""
    rng = np.random.default_rng(seed)
    who, time = np.divmod(np.arange(6 * n), 6)
    group, years = who >= n // 2, rng.uniform(0.5, 3, 6 * n)
    eta = 0.4 * rng.normal(size=n)[who] + 0.5 * group * time
    y = {
        "binary": 1 * (rng.logistic(size=6 * n) < 2 * eta - 2),
        "count": rng.poisson(years * np.exp(eta - 1)),
        "skewed": np.exp(eta + 0.3 * rng.normal(size=6 * n)),
    }[kind]
    return pd.DataFrame({"id": who, "time": time, "y": y, "years": years, "group": group})
