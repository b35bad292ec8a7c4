"""Each study file reads another laboratory's data to the counts that its source documents."""

from pathlib import Path

import pandas as pd
import pytest

from catbayes.trials import categories, features, read_trials, summarise

STUDIES = Path(__file__).parents[1] / "analyses" / "studies"


@pytest.fixture
def read(shared):
    def read(name, people, rows, n_categories, n_features):
        table = read_trials(STUDIES / f"{name}.toml", folder=shared / "data" / name)
        assert (table["participant"].nunique(), len(table)) == (people, rows)
        assert (len(categories(table)), len(features(table))) == (n_categories, n_features)
        assert summarise(table).warnings == []
        return table

    return read


def test_nosofsky1989(read, shared):
    table = read("nosofsky1989", 4, 128, 2, 2)
    folder = shared / "data" / "nosofsky1989"
    assert table["count"].sum() == pd.read_csv(folder / "counts.csv")["n"].sum()
    assert table["feedback"].count() == 2 * len(pd.read_csv(folder / "training.csv"))
    coordinates = pd.read_csv(folder / "stimuli.csv", dtype={"stimulus": "str"}).set_index("stimulus")
    assert table[["angle", "size"]].to_numpy().tolist() == coordinates.loc[table["stimulus"]].to_numpy().tolist()


def test_shj(read):
    table = read("shj_nosofsky1994", 120, 28_040, 2, 3)
    assert set(table.groupby("participant")["run"].nunique()) == {2}
    assert table["participant"].astype(int).tolist() == (table["subj"] // 10).tolist()
    assert (table["trial"] == 16 * (table["block"] - 1) + table["original_trial"]).all()
    assert ((table["response"] != table["category"]) == table["error"]).all()


def test_thalmann(read):
    table = read("thalmann_4cat", 58, 58 * 400, 4, 2)
    assert (table["feedback"].isna() == (table["rt"] > 3000)).all()


def test_crossley(read):
    table = read("crossley_2cat", 48, 48 * 899, 2, 2)
    assert table["response"].isna().sum() == table["feedback"].isna().sum() == 1281
    assert table["condition"].nunique() == 4
    taught = table[table["feedback"].notna()]
    agreement = (taught["feedback"] == taught["category"]).groupby(taught["trial"] // 300).mean()
    assert agreement[0] == 1
    assert agreement[1] < 0.7


def test_hu_nosofsky(read):
    table = read("hu_nosofsky2022_dots", 89, 89 * 288, 3, 18)
    assert (table["feedback"].isna() == (table["trial"] > 225)).all()
    assert set(table["condition"]) == {"rep", "nrep"}
    assert ((table["response"] == table["category"]) == table["correct"]).all()


def test_weather(read):
    table = read("weather_speekenbrink2010", 24, 24 * 400, 2, 4)
    assert set(table.groupby(["participant", "run"]).size()) == {200}
    assert table["condition"].nunique() == 2
