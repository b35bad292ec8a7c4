"""However a file was saved, it reads as the clean one does, or the message says why not."""

import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catbayes.errors import InputError
from catbayes.trials import read_trials, validate
from catbayes.trials.limits import LIMITS

CLEAN = """participant,trial,x1,x2,feedback,response
007,1,0.5,1250,Café,Blue bird
007,2,-1.25,3,Blue bird,Blue bird
7,1,2.125,4,Café,
7,2,3,5,,Café
"""
EXPECTED = pd.DataFrame(
    {
        "participant": ["007", "007", "7", "7"],
        "trial": [1, 2, 1, 2],
        "x1": [0.5, -1.25, 2.125, 3],
        "x2": [1250, 3, 4, 5],
        "feedback": ["Café", "Blue bird", "Café", None],
        "response": ["Blue bird", "Blue bird", None, "Café"],
    }
)
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def saved(folder, text, name="trials.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def assert_clean(table):
    pd.testing.assert_frame_equal(table, validate(EXPECTED))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace(",1,", ",1.0,"),
        CLEAN.replace(",\n", ",NA\n").replace(",,", ",null,"),
        CLEAN.replace(",Blue bird\n", ",BLUE  BIRD\n"),
        CLEAN.replace("1250", '"1,250"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace("-", "\u2212"),
        unicodedata.normalize("NFD", CLEAN),
        "Participant,TRIAL, X1,x 2,Feedback ,Response\n" + "".join(LINES),
        "sep=;\n" + CLEAN.replace(",", ";"),
        HEADER + ",,cm,(deg),,\n" + "".join(LINES),
        f"```csv\n{CLEAN}```\n",
        HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
    ],
)
def test_spellings(tmp_path, text):
    assert_clean(read_trials(saved(tmp_path, text)))


@settings(max_examples=60)
@given(
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    quote=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Study 2, spring; pilot\n\n", "# Ann's export\nparticipant: all\n"]),
)
def test_dialects(tmp_path_factory, separator, comma, quote, newline, encoding, title):
    def cell(text):
        text = text.replace(".", ",") if comma else text
        return f'"{text}"' if quote or separator in text else text

    text = title + "\n".join(separator.join(map(cell, line.split(","))) for line in CLEAN.splitlines())
    path = saved(tmp_path_factory.mktemp("dialect"), text.replace("\n", newline), encoding=encoding)
    assert_clean(read_trials(path))


def test_parquet_and_dataframe(tmp_path):
    EXPECTED.to_parquet(tmp_path / "trials.parquet")
    assert_clean(read_trials(tmp_path / "trials.parquet"))
    assert_clean(read_trials(EXPECTED.set_index(["participant", "trial"])))


def test_excel_finds_its_sheet_and_header(tmp_path):
    path = tmp_path / "trials.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["pilot"]}).to_excel(book, sheet_name="Notes")
        EXPECTED.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    assert_clean(read_trials(path))
    assert_clean(read_trials(path, decimal=","))  # 2.125 is stored as a number, so it is no 2125

    book = openpyxl.load_workbook(path)
    book.copy_worksheet(book["Data"])
    book.save(path)
    with pytest.raises(InputError, match=r"\[Data\].*\[Data Copy\].*--sheet"):
        read_trials(path)
    assert_clean(read_trials(path, sheet="data"))


def test_another_encoding(tmp_path):
    path = saved(tmp_path, CLEAN.replace("Café", "Кот"), encoding="cp1251")
    assert read_trials(path, encoding="cp1251")["feedback"][0] == "Кот"


def test_a_mark_that_could_be_either(tmp_path):
    text = "participant;x1;category;response\np;1,250;A;A\np;2,500;B;A\n"
    path = saved(tmp_path, text)
    with pytest.raises(InputError, match=r"'1,250'.*lines 2, 3 of trials.csv.*--decimal"):
        read_trials(path)
    assert read_trials(path, decimal=",")["x1"].tolist() == [1.25, 2.5]
    assert read_trials(path, decimal=".")["x1"].tolist() == [1250, 2500]
    table = read_trials(saved(tmp_path, text.replace(",", ".")))
    assert table["x1"].tolist() == [1.25, 2.5]
    assert "1.250 was read as 1.25" in table.attrs["notes"][0]


def test_a_file_per_person(tmp_path):
    saved(tmp_path, "x1,category,response\n0,A,A\n1,B,A\n", "s10.csv")
    saved(tmp_path, "Response;X1;Category\nB;2;B\n", "s2.csv")
    saved(tmp_path, "junk", "._s2.csv")
    for source in (tmp_path, tmp_path / "s*.csv", [tmp_path / "s2.csv", tmp_path / "s10.csv"]):
        table = read_trials(source)
        assert table["participant"].tolist() == ["s2", "s10", "s10"]
        assert table["x1"].tolist() == [2, 0, 1]
    saved(tmp_path, "x1,category\n0,A\n", "s3.csv")
    with pytest.raises(InputError, match=r"'Response' is missing from 's3\.csv'"):
        read_trials(tmp_path)


def test_headerless_files_named_by_condition_and_person(tmp_path):
    saved(tmp_path, "   1  -10   1  2\r\n   2    5   2  2\r\n", "easy1.txt")
    saved(tmp_path, "   1    7   2  1\r\n   2  -12   1  1\r\n", "hard1.txt")
    with pytest.raises(InputError, match=r"no header.*--columns"):
        read_trials(tmp_path)
    table = read_trials(
        tmp_path,
        columns="trial,x1,category,response",
        split="filename={condition}{number:d}",
        participant="condition,number",
    )
    assert table["participant"].tolist() == ["easy_1", "easy_1", "hard_1", "hard_1"]
    assert table["x1"].tolist() == [-10, 5, 7, -12]


def test_a_short_line_is_noted(tmp_path):
    table = read_trials(saved(tmp_path, CLEAN.replace("Café,\n", "Café\n")))
    assert_clean(table)
    assert "line 4 ends early" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "t.csv", "t.csv is empty"),
        (HEADER, "t.csv", "header but no trials"),
        (CLEAN.replace("0.5", "0,5"), "t.csv", "Line 2 of t.csv has 7 cells"),
        (CLEAN.replace("x2", "x1"), "t.csv", "several columns named 'x1'"),
        (CLEAN.replace("Café,Blue", 'Café,"Blue'), "t.csv", "unmatched quotation mark"),
        ("A title\n\n" + CLEAN.replace("2.125", "big"), "t.csv", "'big' in line 6 of t.csv"),
        ("\0\1\2\0\0", "t.csv", "is not text"),
        (CLEAN, "t.xlsx", "cannot be read as an Excel workbook"),
        (CLEAN, "t.parquet", "cannot be read as Parquet"),
        (CLEAN, "t.xls", "end its name in .txt"),
        (CLEAN, "t.rds", "cannot be read as R data"),
        (CLEAN, "t.mat", "Save it as CSV"),
    ],
)
def test_bad_files(tmp_path, text, name, message):
    with pytest.raises(InputError, match=message):
        read_trials(saved(tmp_path, text, name))


def test_no_such_file(tmp_path):
    for source in (tmp_path, tmp_path / "absent.csv", tmp_path / "absent.toml"):
        with pytest.raises(InputError, match="Check the path"):
            read_trials(source)


@pytest.mark.parametrize("what", ["files", "bytes", "rows", "columns"])
def test_limits(tmp_path, monkeypatch, what):
    monkeypatch.setitem(LIMITS, what, 0)
    with pytest.raises(InputError, match=f"{what}; the limit is 0"):
        read_trials(saved(tmp_path, CLEAN))
