"""What a growth mixture says of itself."""

import inspect
import json

import pytest

import longstab
from longstab import GrowthMixture
from longstab.results import settings_of
from longstab.specs import from_record


def test_it_takes_no_learnt_state_as_arguments():
    assert not {"families", "membership_terms"} & set(inspect.signature(GrowthMixture).parameters)
    with pytest.raises((TypeError, ValueError), match="families"):
        GrowthMixture(families=())


def test_a_record_that_lists_empty_state_opens_as_the_plain_model():
    record = GrowthMixture("line").record()
    record["options"] |= {"membership_terms": None, "families": {"tuple": []}}
    assert from_record(record) == GrowthMixture("line")


@pytest.mark.slow
def test_what_it_has_learnt_survives_its_record():
    chicks, model = longstab.datasets.chickweight(), GrowthMixture(membership="C(diet)")
    fit = longstab.fit(chicks, id="chick", time="day", y="weight", k=1, family="skewed", clusterer=model)
    learnt = settings_of(fit).model
    again = from_record(json.loads(json.dumps(learnt.without_event().record())))
    assert [family.name for family in again.families] == ["skewed"]
    assert len(again.membership_terms.names) == 4


def test_every_clusterer_answers_the_same_questions():
    joint, plain = GrowthMixture("none", residual="class", membership="age", event=("end", "died")), longstab.KMeans()
    answers = {
        "title": ("group-based trajectory model", "k-means"),
        "short_name": ("group_based", "kmeans"),
        "models_visits": (True, False),
        "noise_model": ("class", None),
        "membership_formula": ("age", None),
        "event_columns": (("end", "died"), ()),
    }
    assert {name: (getattr(joint, name), getattr(plain, name)) for name in answers} == answers
    assert joint.without_event().event_columns == ()
    assert len(list(joint.assumptions())) == 3
    assert not list(plain.assumptions())
