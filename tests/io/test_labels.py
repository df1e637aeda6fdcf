"""Partitions as other programs save them."""

import pandas as pd
import pytest

from longstab.io import read_labels


@pytest.mark.parametrize(
    "text",
    [
        "chick,kind\n7,2\n3,1\n5,2\n",
        "kind;CHICK\n2;7\n1;3\n2;5\n",
        "animal\tkind\n7\t2\n3\t1\n5\t2\n",
        '"","x"\n"7",2\n"3",1\n"5",2\n',
        '"","animal","class","prob1"\n"1",7,2,0.1\n"2",3,1,0.9\n"3",5,2,0.2\n',
        '"chick" "class" "prob1" "prob2"\n"1" 7 2 0.1 0.9\n"2" 3 1 0.9 0.1\n"3" 5 2 0.2 0.8\n',
        "Y1 CPROB1 C ID\n4.000 0.100 2.000 7\n5.000 0.900 1.000 3\n6.000 0.200 2.000 5\n",
        "id,o1,_traj_Group,_traj_ProbG1\n7,4,2,.1\n3,5,1,.9\n5,6,2,.2\n",
    ],
)
def test_layouts_give_the_same_labels(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    assert read_labels(tmp_path / "labels.csv", ["chick"]).to_dict() == {7: 2, 3: 1, 5: 2}


def test_several_ids_and_named_classes_in_a_stata_file(tmp_path):
    frame = pd.DataFrame({"site": ["a", "b"], "number": [1, 1], "age": [3, 4], "group": ["low", "high"]})
    frame.to_stata(tmp_path / "labels.dta", write_index=False)
    assert read_labels(tmp_path / "labels.dta", ["site", "number"]).to_dict() == {("a", 1): "low", ("b", 1): "high"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chick,group,class\n1,1,2\n2,2,1\n", "holds the labels"),
        ("chick,first,second\n1,1,2\n2,2,1\n", "holds the labels"),
        ("age,animal,class\n1,1,2\n2,2,1\n", "holds the ids"),
        ("class\n1\n2\n", "holds the ids"),
        ("1,2\n2,1\n3,1\n", "No header was found"),
    ],
)
def test_an_ambiguous_file_is_refused(text, message, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_labels(tmp_path / "labels.csv", ["chick"])
