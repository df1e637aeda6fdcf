"""Bias and coverage of `longstab.predictors` and of `external`'s effects.

It prints the table of docs/validation/three-step.md.
Usage: python benchmarks/three_step.py [--panels 500] [--n-jobs 1] [--first-seed 0]

Every panel has 500 subjects in two equal classes that differ in level, and is fitted by a growth mixture with k = 2.
The effects come from the two functions that `external` calls for them, without its cross-validation.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import brentq
from scipy.special import entr, expit, ndtri
from threadpoolctl import threadpool_limits

import longstab
from longstab.auxiliary import scores
from longstab.auxiliary.dependence import LEVEL
from longstab.auxiliary.external.corrected import Correction, corrected_effects
from longstab.auxiliary.external.effects import cluster_effects
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.posterior import Posterior
from longstab.results import with_fits

N = 500
TRUTH = 1.0  # Every log odds ratio, difference and log hazard ratio.
WITHIN = 0.3  # In the cases that follow the level: the change for one SD of the level within a class.


def separation_at(entropy: float) -> float:
    """The separation of two equal normal classes whose posteriors have this relative entropy."""
    z = ndtri((np.arange(10_000) + 0.5) / 10_000)

    def relative_entropy(separation: float) -> float:
        posterior = expit(separation * (z + separation / 2))
        return 1 - np.mean(entr(posterior) + entr(1 - posterior)) / np.log(2)

    return brentq(lambda separation: relative_entropy(separation) - entropy, 0.1, 10)


def one_panel(entropy: float, separation: float, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, round(100 * entropy)])
    panel = longstab.simulate.classes(n=N, separation=separation, rng=rng)
    model = longstab.fit(panel, id="id", time="time", y="y", k=2, clusterer="growth", rng=seed)
    people, labels, everyone = panel.groupby("id").mean(), model["labels"].values, np.ones(N, bool)
    group = people["group"].to_numpy()
    sign = 1 if np.mean(labels == group) > 0.5 else -1
    level = (people["y"] - people.groupby("group")["y"].transform("mean")).to_numpy()
    level = WITHIN * level / level.std()

    # Drawn so given the class, each has exactly the log odds ratio TRUTH for it.
    people["x"] = TRUTH * group + rng.normal(size=N)
    people["b"] = 1 * (rng.random(N) < expit(TRUTH * (group - 0.5)))
    people["leaning"] = TRUTH * group + level + np.sqrt(1 - WITHIN**2) * rng.normal(size=N)
    rows = []

    def record(case: str, corrected: np.ndarray, plain: np.ndarray, p_value: float) -> None:
        for estimator, (estimate, se) in ("corrected", corrected), ("uncorrected", plain):
            error = sign * estimate - TRUTH
            rows.append({"case": case, "estimator": estimator, "error": error, "se": se, "p_value": p_value})

    for formula, cases in {
        "x + b": {"x": "predictor, continuous", "b": "predictor, binary"},
        "leaning": {"leaning": "predictor that follows the level"},
    }.items():
        found = longstab.predictors(model, formula, data=people.reset_index()).isel(representation=0, cluster=1)
        for term, case in cases.items():
            numbers = found[["log_odds", "log_odds_se", "uncorrected_log_odds", "uncorrected_se"]].sel(term=term)
            record(case, *numbers.to_array().values.reshape(2, 2), found["dependence_p_value"].item())

    death, censoring = rng.exponential(np.exp(-TRUTH * group)), rng.exponential(2, N)
    skewed = TRUTH * group + 0.5 * people["x"].to_numpy() + (1 + group) * (rng.exponential(size=N) - 1) / 1.5
    outcomes = {
        "outcome, continuous": (DistalOutcome("z", "continuous", people["x"].to_numpy(), ("z",)), []),
        "outcome, skewed and adjusted": (DistalOutcome("z", "continuous", skewed, ("z",)), ["x"]),
        "outcome, binary": (DistalOutcome("z", "binary", people["b"].to_numpy(float), ("0", "1")), []),
        "outcome, survival": (
            DistalOutcome("z", "survival", np.minimum(death, censoring), ("z",), 1.0 * (death <= censoring)),
            [],
        ),
        "outcome that follows the level": (DistalOutcome("z", "continuous", people["leaning"].to_numpy(), ("z",)), []),
    }
    ds = with_fits(model)
    components = scores.components(ds["features"].values[0], ds["feature_curve"].values[0])
    for case, (outcome, names) in outcomes.items():
        covariates = people[names].reset_index(drop=True)
        adjust = scores.standardised(covariates.to_numpy(float))
        effects, *_, test = Correction(ds, everyone, outcome, covariates, adjust, False).of(0, components)
        if outcome.event is None:
            plain = cluster_effects(outcome, labels, 2, adjust, None)
        else:  # The same Cox fit but for half an event in each class. statsmodels' would take a third of the run.
            plain = corrected_effects(outcome, Posterior.known(ds, np.eye(2)[labels]), adjust)[0]
        record(case, effects[:, 1, 0], plain[:, -1, 0], test.p_value)
    return rows


def with_error(values: pd.Series) -> str:
    return f"{100 * values.mean():.1f} ({100 * values.sem():.1f})"


def main(panels: int, n_jobs: int, first_seed: int) -> None:
    print("| entropy | case | bias, % | coverage, % | uncorrected bias | uncorrected coverage | test rejects, % |")
    print("|---" * 7 + "|")
    with Parallel(n_jobs) as parallel, threadpool_limits(1):
        for entropy in 0.6, 0.8:
            separation = separation_at(entropy)
            found = parallel(delayed(one_panel)(entropy, separation, first_seed + seed) for seed in range(panels))
            frame = pd.DataFrame([row for rows in found for row in rows])
            assert frame.notna().all(axis=None), "every panel must count"
            for case, own in frame.groupby("case", sort=False):
                cells = [str(entropy), case]
                for _, each in own.groupby("estimator"):
                    covered = each["error"].abs() <= ndtri(0.975) * each["se"]
                    cells += [with_error(each["error"] / TRUTH), with_error(covered)]
                print("| " + " | ".join([*cells, with_error(each["p_value"] <= LEVEL)]) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=500)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    main(**vars(parser.parse_args()))
