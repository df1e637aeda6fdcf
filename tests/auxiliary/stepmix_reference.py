"""Writes stepmix.json: a small sample, and what StepMix makes of it. Run it in this folder, with StepMix installed."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np


def main():
    from stepmix import StepMix

    rng = np.random.default_rng(0)
    group = rng.choice(3, 300, p=[0.5, 0.3, 0.2])
    features = (np.array([[0, 0], [3, 0], [1, 3]])[group] + rng.normal(size=(300, 2))).round(2)
    z = (np.array([0, 1, -0.5])[group] + rng.normal(size=300)).round(2)
    b = 1 * (rng.random(300) < np.array([0.3, 0.6, 0.5])[group])

    def fitted(variables, **options):
        quiet = {"verbose": 0, "progress_bar": 0, "random_state": 0}
        model = StepMix(3, measurement="gaussian_tied", n_init=5, abs_tol=1e-14, max_iter=20_000, **quiet, **options)
        parameters = model.fit(features, variables).get_parameters()
        order = np.argsort(parameters["measurement"]["means"][:, 0])
        return order, parameters["structural"]

    bch = {"n_steps": 3, "correction": "BCH", "assignment": "soft"}
    order, means = fitted(z[:, None], structural="gaussian_unit", **bch)
    found = {"version": version("stepmix"), "features": features, "z": z, "b": b, "bch_means": means["means"][order, 0]}
    order, chances = fitted(b[:, None], structural="bernoulli", n_steps=2)
    found["two_step_chances"] = chances["pis"][order, 0]
    order, logit = fitted(np.column_stack([z, b]), structural="covariate", n_steps=2, structural_params={"tol": 1e-10})
    found["two_step_log_odds"] = logit["beta"][order] - logit["beta"][order[0]]
    lines = [f"{json.dumps(name)}: {json.dumps(np.asarray(values).tolist())}" for name, values in found.items()]
    Path("stepmix.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
