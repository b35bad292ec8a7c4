"""One study, as each program that laboratories use would save it."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rdata
import xlwt
from odf import opendocument, table, text
from rdata.conversion import to_r

from catbayes.errors import InputError
from catbayes.trials import categories, read_trials, study_text, summarise
from catbayes.trials.messages import ReadingWarning
from laboratory import NAMED, advice, assert_holds, noted, read, saved, study

pytestmark = pytest.mark.filterwarnings("error::catbayes.trials.messages.ReadingWarning")
STUDY = study()
PEOPLE = dict(list(STUDY.groupby("subject")))
NO_IDS = NAMED.replace("--participant subject", "")


def records(frame):
    return frame.to_dict("records")


def test_psychopy_folder(tmp_path):
    for name, own in PEOPLE.items():
        session = pd.concat([pd.DataFrame({"intro.keys": ["space"], "subject": name}), own])
        saved(tmp_path, f"{name}_09h15.csv", "\ufeff" + session.assign(**{"": ""}).to_csv(index=False))
        saved(tmp_path, f"{name}_09h15.log", "0.1 EXP started")
    pd.DataFrame({"size": [1], "choice_raw": ["dax"]}).to_excel(tmp_path / "s1_09h15.xlsx")
    saved(tmp_path, "s2_09h00.csv", "intro.keys,subject,\nspace,s2,\n")
    saved(tmp_path, "s2_09h01.csv", "intro.keys,size,angle,answer,choice,subject\nspace,,,,,s2\n")
    saved(tmp_path, "s3_09h00.csv", "")
    saved(tmp_path, "README.txt", "Collected in 2024 by Ann, Bo and Cy.\nAsk them.\n")
    trials = read(tmp_path, NAMED, '--keep "size is not empty"')
    assert_holds(trials, STUDY)
    for name in ("s2_09h00.csv", "s2_09h01.csv", "s3_09h00.csv", "README.txt", "s3_09h15.log", "s1_09h15.xlsx"):
        assert noted(trials, name)


def test_a_long_file_is_not_passed_over_lightly(tmp_path):
    saved(tmp_path, "s1.csv", PEOPLE["s1"])
    for unlike in (PEOPLE["s2"].rename(columns={"choice": "key"}), PEOPLE["s2"].add_prefix("my")):
        saved(tmp_path, "s2.csv", unlike)
        with pytest.raises(InputError, match=r"is missing from 's2\.csv'"):
            read(tmp_path, NAMED)
    saved(tmp_path, "s2.csv", pd.DataFrame({"time": range(99), "pupil": 3}))
    with pytest.warns(ReadingWarning, match=r"No trial was read from s2\.csv"):
        assert_holds(read(tmp_path, NAMED), PEOPLE["s1"])


def jspsych(own):
    """A session's records: a long consent form, then a fixation before each trial, then a survey."""
    consent = "\n".join(f'<p class="x">Clause {n}: stop, at any time; ask us, or, "not"</p>' for n in range(3000))
    common = {"subject": own["subject"].iloc[0], "trial_type": "html-keyboard-response"}
    session = [common | {"stimulus": consent, "choice": " "}]
    for trial in records(own):
        session += [
            common | {"task": "fixation", "track": [{"size": 1, "choice": 2}] * 2},
            common | trial | {"task": "go"},
        ]
    return [*session, common | {"choice": {"Q0": "size, mostly"}}]


@pytest.mark.parametrize("form", ["csv", "json", "both", "jatos", "jatos folders"])
def test_jspsych_and_jatos(tmp_path, form):
    sessions = {name: jspsych(own) for name, own in PEOPLE.items()}
    for n, (name, session) in enumerate(sessions.items()):
        if form in ("csv", "both"):
            saved(tmp_path, f"{name}.csv", pd.DataFrame(session).to_csv(index=False, quoting=csv.QUOTE_ALL))
        if form in ("json", "both"):
            saved(tmp_path, f"{name}.json", json.dumps(session, indent=n or None))
        if form == "jatos folders":
            saved(tmp_path, "metadata.json", json.dumps({"data": [{"studyId": 1}]}))
            saved(tmp_path, f"study_result_{n}/comp-result_{n}/data.txt", json.dumps(session))
    if form == "jatos":
        saved(tmp_path, "jatos_results.txt", "\n".join(map(json.dumps, sessions.values())))
    trials = read(tmp_path, NAMED, '--keep "task == go"')
    assert_holds(trials, STUDY)
    again = saved(tmp_path, "out/study.toml", study_text({"data": trials.attrs["source"]}))
    pd.testing.assert_frame_equal(read_trials(again), trials)


@pytest.mark.parametrize(
    "content",
    [
        STUDY.to_json(orient="records", lines=True),
        STUDY.to_json(),
        json.dumps(STUDY.to_dict("list")),
        json.dumps({"version": 2, "trials": records(STUDY)}),
        json.dumps([{"subject": name, "data": records(own.drop(columns="subject"))} for name, own in PEOPLE.items()]),
        json.dumps({name: records(own) for name, own in PEOPLE.items()}),
        json.dumps([records(own) for own in PEOPLE.values()], indent=2),
        "".join(map(json.dumps, records(STUDY))),
        "\n".join("".join(json.dumps([trial]) for trial in records(own)) for own in PEOPLE.values()),
    ],
    ids=["lines", "pandas", "columns", "wrapped", "by person", "keyed", "results", "appended", "appended by person"],
)
def test_json_layouts(tmp_path, content):
    assert_holds(read(saved(tmp_path, "data.json", content), NAMED), STUDY)


def test_nested_json_fields_are_columns(tmp_path):
    trials = [
        {"item": {"size": size}, "category": label, "response": label} for size, label in [(1.125, "A"), (2, "B")]
    ]
    path = saved(tmp_path, "p.json", json.dumps(trials))
    assert read(path, "--participant filename --features item.size --decimal ,")["item.size"].tolist() == [1.125, 2]
    with pytest.raises(InputError, match=r"p\.json is not valid JSON.*line 1"):
        read(saved(tmp_path, "p.json", json.dumps(trials)[:-9]))


def test_jatos_results_without_ids_are_separate_people(tmp_path):
    lines = [json.dumps(records(own.drop(columns="subject"))) for own in PEOPLE.values()]
    trials = read(saved(tmp_path, "results.txt", "\n".join(lines)), NO_IDS)
    assert trials["participant"].value_counts().to_dict() == {"result 1": 48, "result 2": 48, "result 3": 48}


def test_json_among_csv(tmp_path):
    saved(tmp_path, "r1.csv", PEOPLE["s1"]), saved(tmp_path, "r3.csv", PEOPLE["s3"])
    saved(tmp_path, "r2.json", PEOPLE["s2"].to_json(orient="records"))
    assert_holds(read(tmp_path, NAMED), STUDY)


def test_inquisit_folder(tmp_path):
    for name, own in PEOPLE.items():
        raw = own.assign(stimulusitem1='Is this 2" one a dax, or not?', **{"": ""})
        saved(tmp_path, f"task_raw_{name}.iqdat", raw.to_csv(sep="\t", index=False, quoting=csv.QUOTE_NONE))
        saved(tmp_path, f"task_summary_{name}.iqdat", f"subject\tcondition\tpropCorrect\n{name}\t1\t0.75\n")
    trials = read(tmp_path, NAMED)
    assert_holds(trials, STUDY)
    assert noted(trials, "task_summary_s2.iqdat")


@pytest.mark.parametrize(("separator", "form"), [("   ", "%.7e"), ("\t", "%16.7e"), (" ", "%.18e"), (",", "%.18e")])
@pytest.mark.parametrize("comment", [None, "# ", "%"])
def test_matlab_and_numpy(tmp_path, separator, form, comment):
    names = ["participant", "trial", "phase", "x1", "category", "response"]
    values = [[person, t, 1 + (t > 2), 0.1 * t, 1 + t % 2, 2] for person in (1, 2, 12) for t in range(1, 5)]
    header = separator.join(names) if comment else ""
    np.savetxt(tmp_path / "data.txt", values, form, separator, header=header, comments=comment or "")
    trials = read_trials(tmp_path / "data.txt", columns=None if comment else names, no_feedback="phase == 2")
    assert trials["participant"].unique().tolist() == ["1", "2", "12"]
    assert (categories(trials), summarise(trials).facts["transfer"]) == (["1", "2"], "6")
    np.testing.assert_allclose(trials["x1"], np.array(values)[:, 3])


def test_a_code_that_looks_like_an_exponent_stays(tmp_path):
    path = saved(tmp_path, "t.csv", "participant,x1,category,response\n5e83,1e-3,A,A\n1e+05,2,B,A\n")
    assert read_trials(path)[["participant", "x1"]].to_numpy().tolist() == [["5e83", 0.001], ["100000", 2]]


@pytest.mark.parametrize("separator", [" ", "\t", ";"])
def test_r_write_table(tmp_path, separator):
    content = STUDY.set_axis(STUDY.index + 1).to_csv(sep=separator, quoting=csv.QUOTE_NONNUMERIC, index_label=False)
    assert_holds(read(saved(tmp_path, "data.txt", content), NAMED), STUDY)


def test_a_cell_too_many_is_not_always_a_row_name(tmp_path):
    with pytest.raises(InputError, match=r"Line 2 of t\.csv has 5 cells"):
        read_trials(saved(tmp_path, "t.csv", "participant,x1,category,response\np,0,5,A,A\np,1,5,B,A\n"))


def r_factor(column, converter):
    """As R writes it. The library's own writer gives a missing level the code 0."""
    factor = to_r.categorical_constructor(column, converter)
    factor.value = np.ma.masked_equal(factor.value.astype(np.int32), 0)
    return factor


def test_totals_below_a_data_frame_are_no_person(tmp_path):
    totals = pd.DataFrame({"subject": ["Total"], "size": STUDY["size"].sum(), "angle": STUDY["angle"].sum()})
    pd.concat([STUDY, totals], ignore_index=True).to_parquet(tmp_path / "trials.parquet")
    trials = read(tmp_path / "trials.parquet", NAMED)
    assert_holds(trials, STUDY)
    assert any("as a total" in note for note in summarise(trials).notes)


def test_r_data(tmp_path):
    writers = {"constructor_dict": {**to_r.DEFAULT_CLASS_MAP, pd.Categorical: r_factor}}
    frame = STUDY.assign(
        group=pd.Categorical(np.where(STUDY["subject"] == "s1", "patient", "well"), ["well", "gone", "patient"]),
        age=pd.array([None, *range(143)], "Int32"),
        choice=STUDY["choice"].astype("category").mask(STUDY.index == 3),
    ).astype(dict.fromkeys(["subject", "phase", "answer"], object))
    rdata.write_rds(tmp_path / "one.rds", frame, **writers)
    rdata.write_rda(
        tmp_path / "all.RData", {"n": 3, "trials": frame, "ages": frame[["age"]][:3]}, compression="xz", **writers
    )
    for name in ("one.rds", "all.RData"):
        trials = read(tmp_path / name, NAMED)
        assert_holds(trials, STUDY.assign(choice=STUDY["choice"].mask(STUDY.index == 3)))
        assert trials["group"].cat.categories.tolist() == ["well", "patient"]
        np.testing.assert_array_equal(trials["age"].to_numpy(), [np.nan, *range(143)])
    assert noted(trials, "[ages]")
    rdata.write_rds(tmp_path / "one.rds", np.arange(3.0))
    with pytest.raises(InputError, match="holds no data frame"):
        read(tmp_path / "one.rds")


@pytest.mark.parametrize("imports", [True, False])
def test_qualtrics(tmp_path, imports):
    export = STUDY.assign(StartDate="2024-03-01 10:15:22", ResponseId="R_1")
    labels = ["ID", "Phase?", "How big", "How steep", "Answer key", 'Is it "dax", or not?', "Start Date", "Response ID"]
    headers = pd.DataFrame([labels, [json.dumps({"ImportId": name}) for name in export]], columns=export.columns)
    assert_holds(read(saved(tmp_path, "q.csv", pd.concat([headers[: 1 + imports], export])), NAMED), STUDY)


def workbook(path, sheets, merges=()):
    """Each sheet is a list of rows. A merge is a column of the first sheet, and its first and last rows."""
    if path.suffix == ".ods":
        book = opendocument.OpenDocumentSpreadsheet()
        for title, rows in sheets.items():
            book.spreadsheet.addElement(sheet := table.Table(name=title))
            for r, row in enumerate(rows):
                sheet.addElement(line := table.TableRow())
                for c, value in enumerate(row):
                    spans = [last - r + 1 for column, first, last in merges if (column, first) == (c, r)]
                    stored = {"valuetype": "float", "value": value} if isinstance(value, int | float) else {}
                    cell = table.TableCell(numberrowsspanned=max(spans, default=1), **stored)
                    if isinstance(value, str):
                        cell.setAttribute("valuetype", "string"), cell.addElement(text.P(text=value))
                    covered = any(column == c and first < r <= last for column, first, last in merges)
                    line.addElement(table.CoveredTableCell() if covered else cell)
    elif path.suffix == ".xls":
        book = xlwt.Workbook()
        for title, rows in sheets.items():
            sheet = book.add_sheet(title, cell_overwrite_ok=True)
            for r, row in enumerate(rows):
                for c, value in enumerate(row):
                    sheet.write(r, c, value)
            for column, first, last in merges:
                sheet.write_merge(first, last, column, column, rows[first][column])
    else:
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for column, first, last in merges:
                sheet.merge_cells(start_row=first + 1, end_row=last + 1, start_column=column + 1, end_column=column + 1)
    book.save(str(path))
    return path


def grid(frame):
    return [list(frame.columns), *frame.to_numpy(object).tolist()]


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods"])
class TestWorkbooks:
    def test_a_sheet_per_person(self, tmp_path, suffix):
        sheets = {"About": [["Spring study"]]} | {name: grid(own) for name, own in PEOPLE.items()}
        trials = read(workbook(tmp_path / f"all{suffix}", sheets), NAMED)
        assert_holds(trials, STUDY)
        assert noted(trials, "[About]")
        assert_holds(read(tmp_path / f"all{suffix}", NO_IDS, "--ignore subject"), STUDY)
        assert_holds(read(tmp_path / f"all{suffix}", NAMED, "--sheet s2"), PEOPLE["s2"])

    def test_a_sheet_per_phase(self, tmp_path, suffix):
        sheets = {phase: grid(PEOPLE["s1"][PEOPLE["s1"]["phase"] == phase]) for phase in ("train", "test")}
        with pytest.raises(InputError, match="One ID is in several tables") as stop:
            read(workbook(tmp_path / f"s1{suffix}", sheets), NAMED)
        assert read(tmp_path / f"s1{suffix}", NAMED, advice(stop, "went on"))["trial"].tolist() == [*range(1, 49)]
        assert set(read(tmp_path / f"s1{suffix}", NAMED, advice(stop, "afresh"))["run"]) == {"train", "test"}

    def test_merged_cells(self, tmp_path, suffix):
        rows = [["Spring study"], *([None, *row] for row in grid(STUDY))]
        merges = [(1, 2 + 48 * n, 49 + 48 * n) for n in range(3)] + [(2, 34, 49)]
        trials = read(workbook(tmp_path / f"t{suffix}", {"Data": rows}, merges), NAMED)
        assert_holds(trials, STUDY)
        assert trials["phase"].tolist() == STUDY["phase"].tolist()

    def test_notes_beside_and_below(self, tmp_path, suffix):
        rows = [*grid(STUDY), ["Total", None, 450, 3000], ["s2 was tired"], [None] * 9 + ["checked", "by Bo"]]
        for row, notes in zip(rows, [["subject", "mean"], ["s1", 0.75], ["s2", 0.75]], strict=False):
            row += [None, None, *notes]
        assert_holds(read(workbook(tmp_path / f"t{suffix}", {"Data": rows}), NAMED), STUDY)


def test_a_spreadsheets_error_is_no_empty_cell(tmp_path):
    rows = grid(STUDY)
    rows[2][5] = "#REF!"
    with pytest.raises(InputError, match=r"'#REF!'.*row 3"):
        read(workbook(tmp_path / "t.xlsx", {"Data": rows}), NAMED)


def test_repeated_columns(tmp_path):
    extra = pd.DataFrame([["a", "a", 1, 2, None]] * 144, columns=["study", "study", "rt", "rt", "subject"])
    trials = read(saved(tmp_path, "t.csv", pd.concat([STUDY, extra], axis=1)), NAMED)
    assert_holds(trials, STUDY)
    assert trials.loc[0, ["study", "rt_1", "rt_2"]].tolist() == ["a", 1, 2]


@pytest.mark.parametrize(
    ("labels", "encoding", "named"),
    [
        ("✓✗", "utf-8", None),
        ("ÄÖ", "utf-8-sig", "utf-8-sig"),
        ("ÄÖ", "utf-8-sig", "utf-8"),
        ("ÄÖ", "cp1252", "cp1252"),
        ("ÄÖ", "cp1252", None),
        ("✓✗", "utf-16", None),
        ("ÄÖ", "utf-16-le", "utf-16-le"),
        ("ÄÖ", "utf-16-le", None),
        ("AB", "utf-16-le", None),
    ],
)
def test_encodings(tmp_path, labels, encoding, named):
    content = STUDY.replace(dict(zip(["dax", "blick"], labels, strict=True))).to_csv(index=False)
    (tmp_path / "t.csv").write_bytes(content.encode(encoding))
    assert categories(read(tmp_path / "t.csv", NAMED, f"--encoding {named}" * bool(named))) == list(labels)


def test_each_file_has_its_own_decimal_mark(tmp_path):
    saved(tmp_path, "a.csv", "x1;category;response\n0,5;A;A\n1.250;B;A\n")
    saved(tmp_path, "b.csv", "x1;category;response\n0.5;A;A\n1.250;B;A\n")
    assert read_trials(tmp_path)["x1"].tolist() == [0.5, 1250, 0.5, 1.25]


def test_unused_columns_keep_their_meaning(tmp_path):
    unused = {"n": ["1", "2.0"], "gap": ["-0.5", "NA"], "code": ["01", "1"], "day": ["2024-03-01"] * 2}
    unused |= {"late": ["1", "None"], "spaced": [" 1e3", "n/a"], "none": ["", ""]}
    trials = read(saved(tmp_path, "t.csv", STUDY[:2].assign(**unused)), NAMED, "--categories dax,blick")
    expected = unused | {"n": [1, 2], "gap": [-0.5, np.nan], "spaced": [1000, np.nan], "none": [np.nan] * 2}
    pd.testing.assert_frame_equal(trials[list(unused)], pd.DataFrame(expected))
