"""What is probably a mistake stops the reading, and the advice is right when it is followed."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from catbayes.cli import main
from catbayes.errors import InputError
from catbayes.specification.settings import model_settings
from catbayes.trials import categories, read_trials, study_text, summarise, validate, write_csv
from catbayes.trials.messages import ReadingWarning
from laboratory import NAMED, advice, assert_holds, noted, read, saved, study

pytestmark = pytest.mark.filterwarnings("error::catbayes.trials.messages.ReadingWarning")


def stopped(source, *flags, match):
    with pytest.raises(InputError, match=match) as stop:
        read(source, *flags)
    return str(stop.value)


def runs(table):
    return table.groupby([name for name in ("participant", "run") if name in table], sort=False)


@pytest.mark.parametrize("numbered", [False, True])
def test_one_id_in_two_files(tmp_path, numbered):
    trials = study().assign(**({"trial": np.tile(np.arange(48), 3)} if numbered else {}))
    for name, (_, own) in zip(["1_09h01", "2_09h02", "2_09h03"], trials.groupby("subject"), strict=True):
        saved(tmp_path, f"{name}.csv", own.assign(subject=name[0]))
    message = stopped(tmp_path, NAMED, match="participant '2' is in '2_09h02.csv', '2_09h03.csv'")

    people = read(tmp_path, NAMED, advice(message, "different people"))
    assert people["participant"].value_counts().tolist() == [48] * 3
    afresh = read(tmp_path, NAMED, advice(message, "afresh"))
    assert (afresh["participant"].nunique(), runs(afresh).size().tolist()) == (2, [48] * 3)
    continued = read(tmp_path, NAMED, advice(message, "went on"))
    assert np.diff(continued["trial"][continued["participant"] == "2"]).tolist() == [1] * 95
    without = read(tmp_path, NAMED, advice(message, "false start"))
    assert without["size"].tolist() == trials["size"][trials["subject"] != "s2"].tolist()


def test_trial_numbers_that_go_on_need_no_question(tmp_path):
    trials = study(1).assign(trial=range(48))
    saved(tmp_path, "day1.csv", trials[:20]), saved(tmp_path, "day2.csv", trials[20:])
    assert_holds(read(tmp_path, NAMED), trials)


def test_a_column_of_pictures_is_not_the_files_name(tmp_path):
    for name, own in study().groupby("subject"):
        saved(tmp_path, f"{name}.csv", own.drop(columns="subject").assign(filename=own["size"].astype(str) + ".png"))
    assert_holds(read(tmp_path, NAMED.replace("--participant subject", "")), study())


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize(("wrong", "right"), [(-1, 1), (0, 1), (1, 2), (2, 1)])
@pytest.mark.parametrize("name", ["feedback", "acc", "category"])
def test_feedback_that_says_right_or_wrong(repeats, wrong, right, name):
    trials = study(repeats=repeats)
    codes = {"blick": wrong, "dax": right}
    table = trials[["subject", "size", "angle"]].assign(
        response=trials["choice"].map(codes), **{name: np.where(trials["choice"] == trials["answer"], right, wrong)}
    )
    flags = "--participant subject --features size,angle"
    message = stopped(table, flags, "--feedback acc" * (name == "acc"), match=f"'{name}' seems to say right or wrong")
    mended = read(table, flags, advice(message, "If so"))
    assert mended["feedback"].astype(int).tolist() == trials["answer"].map(codes).tolist()
    assert summarise(mended).facts["accuracy"].startswith("75.0%")
    confirmed = read(table, flags, "--feedback acc" * (name == "acc"), advice(message, "confirm"))
    assert confirmed["feedback"].astype(int).tolist() == table[name].tolist()


def test_right_or_wrong_beside_the_answers():
    trials = study().assign(feedback=lambda t: np.where(t["choice"] == t["answer"], "Correct!", "Wrong"))
    trials.loc[5, ["choice", "feedback"]] = None, "Too slow"
    table = read(trials, NAMED, advice(stopped(trials, NAMED, match="right or wrong"), "If so"))
    assert table["feedback"].drop(5).tolist() == trials["answer"].drop(5).tolist()


def test_a_plain_dataframe_is_questioned_too():
    trials = study().rename(columns={"subject": "participant", "size": "x1"})
    trials = trials.assign(response=trials["choice"] == "dax", feedback=trials["choice"] == trials["answer"])
    with pytest.raises(InputError, match=r"right or wrong.*read_trials"):
        validate(trials)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("validity", [0.5, 0.7, 1])
def test_categories_called_0_and_1_pass(seed, validity):
    """Also when feedback is probabilistic, and people always choose the likelier category."""
    rng = np.random.default_rng(seed)
    x1, x2 = rng.integers(0, 4, (2, 400))
    likelier = (x1 > 0).astype(int)
    feedback = np.where(rng.random(400) < validity, likelier, 1 - likelier)
    table = pd.DataFrame({"participant": np.arange(400) // 100, "x1": x1, "x2": x2, "feedback": feedback})
    for response in (likelier, rng.integers(0, 2, 400), np.where(rng.random(400) < 0.8, feedback, 1 - feedback)):
        assert read_trials(table.assign(response=response))["feedback"].astype(int).tolist() == feedback.tolist()


def test_a_chequerboard_passes():
    """Neighbours are taught opposite categories, which is no sign of anything."""
    x1, x2 = np.divmod(np.arange(196), 14)
    response = np.random.default_rng(0).integers(0, 2, 196)
    table = pd.DataFrame({"participant": "p", "x1": x1, "x2": x2, "feedback": (x1 + x2) % 2, "response": response})
    assert read_trials(table)["feedback"].astype(int).tolist() == table["feedback"].tolist()


@pytest.mark.parametrize("listed", ["", "--categories 0,1"])
def test_a_timeout_code_is_no_category(listed):
    trials = study().replace({"dax": "0", "blick": "1"})
    trials.loc[[3, 70], ["answer", "choice"]] = "-1", "9"
    table = read(trials, NAMED, '--missed 9 --no-feedback "answer == -1"', listed)
    assert categories(table) == ["0", "1"]
    assert table.index[table["category"].isna()].tolist() == table.index[table["response"].isna()].tolist() == [3, 70]


def test_filters_must_name_values_that_are_there():
    stopped(study(), NAMED, '--no-feedback "phase == transfer"', match="'transfer'.*only 'test', 'train'")
    stopped(study(), NAMED, '--keep "subject not in 1,2"', match="'1', '2'.*only 's1', 's2', 's3'")
    with pytest.warns(ReadingWarning, match="names 's9'"):
        table = read(study(), NAMED, '--keep "subject not in s1,s9"')
    assert set(table["participant"]) == {"s2", "s3"}
    assert "names 's9'" in summarise(table).warnings[0]
    # A value that another filter took away was there.
    assert len(read(study(), NAMED, '--keep "phase == train" --no-feedback "phase == test"')) == 96
    with pytest.warns(ReadingWarning, match=r"does not match 'test\.'"):
        read(study().assign(phase=["test.", *study()["phase"][1:]]), NAMED, '--no-feedback "phase == test"')


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_scanners_runs(repeats, numbered):
    trials = study(4, 96, repeats).assign(run=np.arange(384) % 96 // 16 + 1)
    trials = trials.assign(**({"trial": np.arange(384) % 16 + 1} if numbered else {}))
    message = stopped(trials, NAMED, match="'run' would wipe each person's memory")
    breaks = read(trials, NAMED, advice(message, "only breaks"))
    assert "run" not in breaks
    assert breaks["trial"].tolist() == [*range(1, 97)] * 4
    assert runs(read(trials, NAMED, advice(message, "confirm"))).ngroups == 24


@pytest.mark.parametrize("change", ["categories", "accuracy"])
def test_runs_that_start_afresh_are_only_noted(change):
    trials = study(8, 96).assign(run=np.arange(768) % 96 // 48)
    other = {"dax": "blick", "blick": "dax"}
    if change == "categories":
        trials.loc[trials["run"] == 1, ["answer", "choice"]] = trials[["answer", "choice"]].replace(other)
    else:
        trials["choice"] = trials["choice"].mask(np.isin(np.arange(768) % 48, [0, 3]), trials["answer"].map(other))
    table = read(trials, NAMED)
    assert runs(table).ngroups == 16
    assert noted(table, "'run'", "afresh")


@pytest.mark.parametrize(
    "count",
    [
        lambda t: t.groupby("subject").cumcount() + 1,
        lambda t: 2 * np.arange(len(t), 0, -1),
        lambda t: t.groupby(["subject", "size", "angle"]).cumcount(),
        lambda t: (t["choice"] == t["answer"]).groupby(t["subject"]).cumsum(),
    ],
    ids=["trials", "countdown", "showings", "score"],
)
def test_a_counter_named_count(count):
    trials = study().assign(count=count)
    message = stopped(trials, NAMED, match="'count' looks like a counter")
    assert summarise(read(trials, NAMED, advice(message, "Give"))).facts["trials"] == "144"
    assert read(trials, NAMED, advice(message, "confirm"))["count"].tolist() == trials["count"].tolist()


def test_true_counts_pass():
    pooled = study().value_counts(["subject", "size", "angle", "answer", "choice"], sort=False).reset_index()
    assert summarise(read(pooled, NAMED)).facts["trials"].startswith("144, pooled")


def test_responses_in_a_column_for_each_phase():
    trials = study()
    test = trials["phase"] == "test"
    table = trials.assign(**{"learn.keys": trials["choice"].mask(test), "test.keys": trials["choice"].where(test)})
    table = table.drop(columns="choice").assign(**{"test.rt": table["size"].where(test)})
    flags = '--participant subject --features size,angle --category answer --no-feedback "phase == test"'
    with pytest.warns(ReadingWarning, match="A whole phase seems to be unscored: 48 trials") as caught:
        read(table, flags, "--response learn.keys")
    both = read(table, flags, advice(caught[0].message, "score both"))
    assert_holds(both, trials)
    assert summarise(both).facts["transfer"] == "48"
    stopped(table.assign(**{"test.keys": "dax"}), flags, "--response learn.keys,test.keys", match="different values")


@pytest.mark.parametrize(
    "codes",
    [("'dax'", "'blick'"), ("['dax']", "['blick']"), ("f", "j"), ("j", "f"), ("left arrow", "right arrow")],
)
def test_the_advice_on_recoding_is_right(codes):
    trials = study()
    trials.loc[7, "choice"] = None
    keys = trials.assign(choice=trials["choice"].map(dict(zip(["dax", "blick"], codes, strict=True))).fillna("None"))
    assert_holds(read(keys, NAMED, advice(stopped(keys, NAMED, match="coded differently"), "that is")), trials)


def test_recoding_numbers_that_overlap():
    trials = study().replace({"dax": "0", "blick": "1"})
    keys = trials.assign(choice=trials["choice"].astype(int) + 1)
    assert_holds(read(keys, NAMED, advice(stopped(keys, NAMED, match="--recode"), "that is")), trials)


def test_no_recoding_is_guessed_without_evidence():
    trials = study().assign(answer=["dax", "dax", "blick", "blick"] * 36, choice=["f", "j"] * 72)
    assert "that is" not in stopped(trials, NAMED, match="coded differently")


def test_canonical_tables_and_repeats_are_not_questioned(tmp_path):
    trials = study(4, 96).assign(run=np.arange(384) % 96 // 16, count=np.arange(384) % 96 + 1)
    table = read(trials, NAMED, "--run run --count count")
    write_csv(table, tmp_path / "canonical.csv")
    for again in (validate(table), read_trials(table), read_trials(tmp_path / "canonical.csv", features="size,angle")):
        pd.testing.assert_frame_equal(again, table)

    saved(tmp_path, "data/a.csv", trials[:200]), saved(tmp_path, "data/b.csv", trials[200:])
    saved(tmp_path, "data/c.json", trials.assign(subject="new").to_json(orient="records"))
    data = {"path": "data", "participant": "subject", "features": "size,angle", "category": "answer"}
    data |= {"response": "choice", "keep": "subject != 9"}
    repeat = {"data": data, "variants": [model_settings("exemplar").as_dict()]}
    with pytest.warns(ReadingWarning) as caught:
        repeated = read_trials(saved(tmp_path, "repeat.toml", study_text(repeat)))
    pd.testing.assert_frame_equal(repeated, table)
    assert len(caught) == 3
    assert noted(repeated, "Passed over", "c.json")
    stopped(tmp_path / "repeat.toml", '--keep "subject != 10"', match="names '10'")
    stopped(saved(tmp_path, "study.toml", study_text({"data": data})), match="names '9'")


@pytest.mark.parametrize("command", ["describe", "predict", "simulate", "point-fit"])
def test_every_command_prints_the_remarks(tmp_path, command):
    options = [*NAMED.split(), "--model", "exemplar", "--keep", "subject in s1,s9"]
    values = ["--set", "sensitivity=1"] * (command in ("predict", "simulate"))
    result = CliRunner().invoke(main, [command, str(saved(tmp_path, "t.csv", study())), *options, *values])
    assert result.exit_code == 0
    assert result.stderr.count("Warning: The filter 'subject in s1,s9'") == 1
    assert result.stderr.count("Note: There is no trial column") == 1
    assert "Note:" not in result.stdout
