import pytest

import longstab

ENTRY_POINTS = ["stability", "fit", "select_k", "controls", "represent", "read", "StabilityClustering"]


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_a_misspelt_option_names_the_nearest(name):
    with pytest.raises(TypeError, match=rf"longstab.{name} has no option 'na_value'. Did you mean 'na_values'\?"):
        getattr(longstab, name)(None, na_value=[-99])


@pytest.mark.parametrize(("typed", "meant"), [("gruops", "groups"), ("seed", "seeds")])
def test_so_does_a_study(typed, meant):
    with pytest.raises(TypeError, match=rf"longstab.study has no option '{typed}'. Did you mean '{meant}'\?"):
        longstab.study(longstab.simulate.classes, k=2, **{typed: 1})
