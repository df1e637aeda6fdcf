"""How often the overall tests of `longstab.predictors` and `longstab.external` reject when the classes do not differ.

It prints the second table of docs/validation/three-step.md.
Usage: python benchmarks/overall_tests.py [--panels 600] [--first-seed 0] [--entropies 0.6 0.9] [--predictors-only]

Every panel has 500 subjects in three equal classes that differ in level, and is fitted by a growth mixture with k = 3.
The outcomes' p-values come from the function that `external` calls for them, without its cross-validation.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import entr, ndtri, softmax

import longstab
from longstab.auxiliary import scores
from longstab.auxiliary.external.corrected import corrected_effects
from longstab.auxiliary.external.outcomes import DistalOutcome
from longstab.auxiliary.posterior import Posterior, first_step
from longstab.results import with_fits

N, K, TIMES = 500, 3, np.linspace(0, 1, 6)
NOISE = 0.5  # The subjects' own levels have an SD of 1.
LEVEL_SD = np.sqrt(1 + NOISE**2 / len(TIMES))  # Of a subject's mean value, within a class.


def separation_at(entropy: float) -> float:
    """The distance between neighbouring classes, in SDs, at which their posteriors have this relative entropy."""
    z = ndtri((np.arange(10_000) + 0.5) / 10_000)

    def relative_entropy(separation: float) -> float:
        means = separation * np.arange(K)
        posterior = softmax(-((np.add.outer(means, z)[..., None] - means) ** 2) / 2, axis=-1)
        return 1 - entr(posterior).sum(axis=-1).mean() / np.log(K)

    return brentq(lambda separation: relative_entropy(separation) - entropy, 0.1, 10)


def one_panel(separation: float, seed: list[int], predictors_only: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    group = rng.integers(K, size=N)
    level = separation * LEVEL_SD * group + rng.normal(size=N)
    values = pd.DataFrame(level[:, None] + TIMES + rng.normal(0, NOISE, (N, len(TIMES))), columns=TIMES)
    clusterer = longstab.GrowthMixture(random="intercept")
    model = longstab.fit(values, k=K, representation="ols", clusterer=clusterer, family="normal", rng=seed)

    # Only `related` differs between the classes. The others are tested beside it, or adjusted for it.
    related = 0.5 * group + rng.normal(size=N)
    people = pd.DataFrame({"related": related, "age": rng.normal(size=N), "arm": rng.choice(list("abc"), N)})
    odds = longstab.predictors(model, "related + age + arm", data=people)
    found = {
        "predictor, continuous": odds["overall_p_value"].sel(predictor="age").item(),
        "predictor, three arms": odds["overall_p_value"].sel(predictor="arm").item(),
    }
    if predictors_only:
        return found

    ends = np.array([rng.exponential(2, N), rng.exponential(np.exp(-0.3 * related)), rng.exponential(3, N)])
    continuous = DistalOutcome("z", "continuous", related + rng.exponential(size=N), ("z",))
    outcomes = {
        "continuous and skewed": continuous,
        "binary": DistalOutcome("z", "binary", 1.0 * (0.5 * related + rng.logistic(size=N) > 1), ("0", "1")),
        "one event": DistalOutcome("z", "survival", ends[:2].min(axis=0), ("z",), 1.0 * ends[:2].argmin(axis=0)),
        "two competing events": DistalOutcome("z", "survival", ends.min(axis=0), ("1", "2"), 1.0 * ends.argmin(axis=0)),
    }
    ds, adjust = with_fits(model), scores.standardised(related[:, None])
    likelihood, labels = first_step(ds, 0), Posterior.known(ds, np.eye(K)[model["labels"].values])
    found |= {f"outcome, {name}": corrected_effects(each, likelihood, adjust)[1] for name, each in outcomes.items()}
    return found | {"outcome, continuous, from labels alone": corrected_effects(continuous, labels, adjust)[1]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=600)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--entropies", type=float, nargs="+", default=[0.6, 0.9])
    parser.add_argument("--predictors-only", action="store_true")
    args, columns = parser.parse_args(), []
    for entropy in args.entropies:
        separation = separation_at(entropy)
        seeds = ([args.first_seed + panel, round(100 * entropy)] for panel in range(args.panels))
        p_values = pd.DataFrame([one_panel(separation, seed, args.predictors_only) for seed in seeds])
        assert p_values.notna().all(axis=None), "every panel must count"
        rejects = 100.0 * (p_values <= 0.05)
        columns.append(rejects.apply(lambda own: f"{own.mean():.1f} ({own.sem():.1f})"))
    print("| test |", *(f"entropy {entropy} |" for entropy in args.entropies))
    print("|---" * (1 + len(columns)) + "|")
    for case, cells in pd.concat(columns, axis=1).iterrows():
        print(f"| {case} | {' | '.join(cells)} |")
