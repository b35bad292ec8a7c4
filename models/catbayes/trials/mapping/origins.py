"""Which file each row came from, and what it means when a person is in several."""

import numpy as np
import pandas as pd

from catbayes.trials import cells
from catbayes.trials.columns import find
from catbayes.trials.formats.parts import Source
from catbayes.trials.messages import Remarks, flag, quoted
from catbayes.trials.options import ReadOptions, option

SHEET = "sheetname"


def file_column(table: pd.DataFrame) -> str:
    """The name that stands for each row's file. Experiments may have a `filename` of their own, for pictures."""
    return "data_file" if find(table.columns, "filename") else "filename"


def by_row(table: pd.DataFrame, values: list[str]) -> pd.Series:
    """For each row, the value of the file or sheet that it came from."""
    return pd.Series(pd.array(values, dtype="str").take(table.index.codes[0]), index=table.index)


def join_sessions(
    table: pd.DataFrame, sources: list[Source], file_column: str, options: ReadOptions, remarks: Remarks
) -> pd.DataFrame:
    """Stop if one person's run is in several files, unless its trial numbers or `continued` say that it goes on."""
    if len(sources) < 2 or "participant" not in table or "count" in table:
        return table
    names = [name for name in ("participant", "run") if name in table]
    run = table[names].apply(cells.keys).groupby(names, sort=False).ngroup().to_numpy()
    places = pd.DataFrame({"run": run, "source": table.index.codes[0]})
    shared = (places.groupby("run")["source"].transform("nunique") > 1).to_numpy()
    if shared.any() and "trial" in table:
        places["trial"] = cells.parse_numbers(table["trial"])[0].to_numpy()
        distinct = places.drop_duplicates()
        shared = shared & places["run"].isin(distinct["run"][distinct.duplicated(["run", "trial"])]).to_numpy()
    if not shared.any():
        return table
    first = int(shared.argmax())
    own = [sources[code] for code in places["source"][run == run[first]].unique()]
    where = (
        f"participant {cells.text(table['participant']).iloc[first]!r} is in {quoted(source.name for source in own)}"
    )
    if not options.continued:
        column = SHEET if own[0].path == own[1].path else file_column
        label = own[0].sheet if column == SHEET else own[0].stem
        remarks.stop(
            f"One ID is in several {'tables' if column == SHEET else 'files'}: {where} "
            f"(such IDs in all: {len(set(run[shared]))}). If these are different people, "
            f"give {flag('participant', *(options.participant or ['participant']), column)}. "
            f"If the person started afresh, give {flag('run', *(options.run or names[1:]), column)}. "
            f"If one run went on, in this order, give {flag('continued')}. "
            f"To leave out a false start or a copy, give {flag('keep', f'{column} != {label!r}')}."
            + f" To read one sheet only, name it in {option('sheet')}."
            * (column == SHEET)
        )
        return table
    remarks.notes.append(f"A run goes on from one file to the next, in order: {where}.")
    if "trial" not in table or places["trial"].isna().any():  # validation says what is wrong with those
        return table
    ends = places[shared].groupby(["run", "source"])["trial"].agg(["min", "max"])
    spans = ends["max"] - ends["min"] + 1
    shift = spans.groupby("run").cumsum() - spans - ends["min"] + ends["min"].groupby("run").transform("first")
    shifts = shift.reindex(pd.MultiIndex.from_frame(places[["run", "source"]]), fill_value=0)
    return table.assign(trial=np.asarray(places["trial"]) + np.asarray(shifts))
