"""Tables of stimuli and of people, joined to the trials."""

import numpy as np
import pandas as pd
import pytest

from catbayes.errors import InputError
from catbayes.families.similarity.prototypes import read_prototypes
from catbayes.trials import features, read_trials, validate
from catbayes.trials.messages import ReadingWarning
from catbayes.trials.side_tables import read_parameters
from laboratory import NAMED, assert_holds, read, saved, study

pytestmark = pytest.mark.filterwarnings("error::catbayes.trials.messages.ReadingWarning")
STUDY = study().assign(item=lambda t: t.groupby(["size", "angle"]).ngroup())
ITEMS = STUDY[["item", "size", "angle"]].drop_duplicates(ignore_index=True)
TRIALS = STUDY.drop(columns=["size", "angle"])
ROLES = NAMED.replace("--features size,angle", "")
PEOPLE = pd.DataFrame({"subject": ["s3", "S1", "s2", "s4"], "sex": list("FMFM"), "age": [30, 17, 25, 40]})


@pytest.mark.parametrize("key", ["subject", "participant", "participant_id"])
@pytest.mark.parametrize("row_numbers", [False, True])
def test_people_give_covariates(tmp_path, key, row_numbers):
    people = saved(tmp_path, "people.csv", PEOPLE.rename(columns={"subject": key}).to_csv(index=row_numbers))
    saved(tmp_path, "trials.csv", STUDY)
    table = read(tmp_path, NAMED, f"--people {people}")
    assert_holds(table, STUDY)
    assert table["age"].tolist() == np.repeat([17, 25, 30], 48).tolist()
    assert set(table) - set(read(STUDY, NAMED)) == {"sex", "age"}


def test_peoples_columns_serve_in_options(tmp_path):
    saved(tmp_path, "people.csv", PEOPLE.assign(category=["well", "well", "patient", "well"], count=5))
    table = read(
        STUDY, NAMED, f'--folder {tmp_path} --people people.csv --keep "age >= 18" --condition person_category'
    )
    assert_holds(table, STUDY[48:])
    assert table["condition"].unique().tolist() == ["patient", "well"]
    assert "count" not in table


@pytest.mark.parametrize(
    ("people", "message"),
    [
        (PEOPLE[1:], "no row for subject s3"),
        (pd.concat([PEOPLE, PEOPLE[:1].assign(age=31)]), "same 'subject' twice, in lines 2, 6"),
        (PEOPLE.drop(columns="subject"), "Name the one with the IDs 'subject'"),
    ],
)
def test_bad_tables_of_people(tmp_path, people, message):
    with pytest.raises(InputError, match=message):
        read(STUDY, NAMED, f"--people {saved(tmp_path, 'people.csv', people)}")


def test_typing_errors_among_people(tmp_path):
    people = saved(tmp_path, "people.csv", PEOPLE.assign(group=["WELL", "well", "well.", "well"]))
    with pytest.warns(ReadingWarning, match=r"'well\.' as a level of 'group'"):
        assert read(STUDY, NAMED, f"--people {people}")["group"].unique().tolist() == ["well", "well."]


def test_people_on_a_sheet_beside_the_trials(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        STUDY.to_excel(book, sheet_name="Trials", index=False)
        PEOPLE.to_excel(book, sheet_name="People", index=False)
    assert read(path, NAMED, f"--people {path}")["age"].unique().tolist() == [17, 25, 30]


def test_people_given_as_stimuli_are_no_features(tmp_path):
    table = read(TRIALS, ROLES, f"--text-features item --stimuli {saved(tmp_path, 'people.csv', PEOPLE)}")
    assert features(table) == ["item"]
    assert table["age"].unique().tolist() == [17, 25, 30]


@pytest.mark.parametrize("label", ["", "X", "Unnamed: 0", "...1", "index"])
def test_row_numbers_are_neither_features_nor_keys(tmp_path, label):
    items = saved(tmp_path, "items.csv", ITEMS.to_csv(index_label=label))
    table = read(saved(tmp_path, "trials.csv", TRIALS.to_csv()), ROLES, f"--stimuli {items}")
    assert features(table) == ["size", "angle"]
    assert_holds(table, STUDY)


@pytest.mark.parametrize(
    ("trials", "items", "ids"),
    [
        ("p{}_choices.csv", "p{}_items.csv", False),
        ("p{}/choices.csv", "p{}/items.csv", False),
        ("session_{}_2024-01-02.csv", "items_s{}.csv", True),
    ],
)
def test_a_stimulus_table_for_each_person(tmp_path, trials, items, ids):
    people = ["1", "11", "2"]
    expected = STUDY.assign(subject=np.repeat([f"s{n}" for n in people], 48))
    for shift, (n, (_, own)) in enumerate(zip(people, expected.groupby("subject"), strict=True)):
        own = own.assign(item=(own["item"] + shift) % 8)
        saved(tmp_path, items.format(n), own[ITEMS.columns].drop_duplicates())
        saved(tmp_path, trials.format(n), own.drop(columns=["size", "angle", *["subject"] * (not ids)]))
    flags = NAMED if ids else NAMED.replace("--participant subject", "")
    flags += f" --folder {tmp_path} --stimuli {items.format('*')}"
    table = read(trials.format("*"), flags)
    assert table["participant"].nunique() == 3
    order = expected.sort_values("subject", key=lambda s: s.str[1:].astype(int), kind="stable")
    assert table[["size", "angle"]].to_numpy().tolist() == order[["size", "angle"]].to_numpy().tolist()

    # Without quotes, a shell gives the first table to the option and the others to the trials.
    with pytest.raises(InputError, match="as one pattern, in quotes"):
        read([trials.format("*"), items.format(2)], flags.replace("*", "1"))
    (tmp_path / items.format(11)).unlink()
    with pytest.raises(InputError, match=r"Cannot tell which.*11"):
        read(trials.format("*"), flags)


def test_a_shared_column_need_not_be_a_key(tmp_path):
    items = saved(tmp_path, "items.csv", ITEMS.assign(category=ITEMS["item"].map("type {}".format)))
    trials = TRIALS.rename(columns={"answer": "category"}).assign(ok=TRIALS["answer"] == TRIALS["choice"])
    flags = f"--participant subject --response choice --features size,angle --stimuli {items}"
    with pytest.raises(InputError, match=r"no row for item/category.*--stimulus"):
        read(trials, flags)
    with pytest.warns(ReadingWarning, match="disagrees with the trials about 'category'"):
        assert_holds(read(trials, flags, "--stimulus item"), STUDY)
    table = read(trials, flags, "--stimulus item --ignore category --correct ok")
    assert_holds(table.assign(category=table["feedback"]), STUDY)


def test_prototypes_with_row_numbers(tmp_path):
    path = saved(tmp_path, "p.csv", pd.DataFrame({"category": ["A", "B"], "size": [1, 2.5]}).to_csv())
    assert read_prototypes(path) == {"A": {"size": 1}, "B": {"size": 2.5}}


def test_parameters_with_remarks_but_not_with_typing_errors():
    trials, values = read(STUDY, NAMED), pd.DataFrame({"participant": ["s1", "s2", "s3"], "decay": [1, 2, 3]})
    assert read_parameters(values.assign(remarks="fine"), trials, ["decay"])["decay"].unique().tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="has 'decya'"):
        read_parameters(values.assign(decya=1), trials, ["decay"])


def test_a_categoricals_order_survives():
    order = ["well", "patient"]
    group = pd.Categorical(np.repeat(["patient", "well", "well"], 48), order)
    table = validate(read(STUDY.assign(Group=group), NAMED, '--condition Group --keep "phase == train"'))
    assert table["Group"].cat.categories.tolist() == table.attrs["levels"]["condition"] == order


def test_test_items_alone():
    table = read_trials(ITEMS.assign(participant="p"), features="size", categories="A,B", need_responses=False)
    assert (table["feedback"].count(), table["feedback"].cat.categories.tolist()) == (0, ["A", "B"])
