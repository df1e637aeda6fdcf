"""How often `predict` refuses real subjects, and how often the same subjects in other units.

    python benchmarks/prediction_scope.py FOLDER

FOLDER holds panels as CSV files with the columns id, time and y. Each is split into random halves, and each half's
model, with its data and without, meets the other half. A value that the family cannot give, such as a grade that the
fitted half lacks, is an error of another kind, and is counted apart.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import longstab
from longstab.api import without_data

MOST_SINGLES = 5  # For each half: those with the highest values. Batches this small are never refused.
UNITS = ["time * 365.25", "time * 12", "time / 12", "y * 1000", "y * 10", "y / 100"]


def top_tenth(frame, column):
    means = frame.groupby("id")[column].mean()
    return frame[frame.id.isin(means.index[means >= means.quantile(0.9)])]


def batches(new, whole):
    yield "held-out half", new
    yield "top tenth of the half, by value", top_tenth(new, "y")
    yield "top tenth of the panel, by value", top_tenth(whole, "y")
    yield "bottom tenth of the half, by value", top_tenth(new.assign(low=-new.y), "low")
    yield "top tenth of the half, by time", top_tenth(new, "time")
    yield "first two visits", new.sort_values("time").groupby("id").head(2)
    for subject in new.groupby("id").y.max().nlargest(MOST_SINGLES).index:
        yield "single subject", new[new.id == subject]
    for change in UNITS:
        yield change, new.eval(f"{change.split()[0]} = {change}")


def main(folder):
    counts, flagged = {}, []
    for path in sorted(set(Path(folder).glob("*.csv")) - {Path(folder) / "index.csv"}):
        whole = pd.read_csv(path).dropna(subset="y")
        ids = np.random.default_rng(0).permutation(whole.id.unique())
        first = whole.id.isin(ids[: len(ids) // 2])
        for old, new in (whole[first], whole[~first]), (whole[~first], whole[first]):
            fitted = longstab.fit(old, id="id", time="time", y="y", k=2, rng=0)
            for model in fitted, without_data(fitted):
                for name, batch in batches(new, whole):
                    try:
                        predicted, outcome = model.longstab.predict(batch), "passed"
                        if name == "held-out half" and model is fitted:
                            flagged += predicted.fits_no_class.values.tolist()
                    except ValueError as error:
                        outcome = "refused" if "check=False" in str(error) else "other error"
                        if name not in UNITS:
                            print(path.stem, name, error, sep=": ", file=sys.stderr)
                    counts.setdefault(name, Counter())[outcome] += 1
    print(pd.DataFrame(counts).T.fillna(0).astype(int))
    print(f"Held-out subjects who fit no class: {np.sum(flagged)} of {len(flagged)}")


if __name__ == "__main__":
    main(sys.argv[1])
