"""What was read, in a few lines to look over before anything is fitted."""

from dataclasses import dataclass

import pandas as pd

from catbayes.trials.columns import HELD_OUT, RESERVED
from catbayes.trials.messages import counted, listing
from catbayes.trials.suspicions import accuracy, suspicions, weights
from catbayes.trials.validation import canonical, categories, features, is_canonical


@dataclass(frozen=True, repr=False)
class Summary:
    """The facts of a trial table, what the reader assumed, and what looks wrong."""

    facts: dict[str, str]
    notes: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        width = max(map(len, self.facts)) + 2
        lines = [f"{label.capitalize():<{width}}{value}" for label, value in self.facts.items()]
        return "\n".join([*lines, *self.remarks])

    __repr__ = __str__

    @property
    def remarks(self) -> list[str]:
        return [*(f"Note: {note}" for note in self.notes), *(f"Warning: {warning}" for warning in self.warnings)]


def summarise(table: pd.DataFrame) -> Summary:
    """Describe a trial table, which need not have responses. Print the result.

    Examples
    --------
    >>> warnings = cb.summarise(trials).warnings
    """
    if isinstance(table, pd.DataFrame) and is_canonical(table, table.attrs) and "features" in table.attrs:
        table = table.filter([*RESERVED, *table.attrs["features"]])  # covariates may be many, and play no part
    table = canonical(table, need_responses=False)
    weight = weights(table)
    facts = {
        "people": _people(table),
        "conditions": _conditions(table),
        "trials": f"{weight.sum():,}" + (f", pooled in {len(table):,} rows" if "count" in table else ""),
        "scored": f"{weight[table['response'].notna()].sum():,}",
        "taught": f"{weight[table['feedback'].notna()].sum():,}",
        "transfer": f"{weight[table['response'].notna() & table['feedback'].isna()].sum():,}",
        **({"held out": f"{weight[table[HELD_OUT].notna()].sum():,}"} if HELD_OUT in table else {}),
        "categories": listing(categories(table), 20),
        "features": listing((_feature(table[name]) for name in features(table)), 20),
        "accuracy": _accuracy(table),
    }
    return Summary(
        facts, [*table.attrs["notes"], *_design_notes(table)], [*table.attrs.get("warnings", []), *suspicions(table)]
    )


def _people(table: pd.DataFrame) -> str:
    people = f"{table['participant'].nunique():,}"
    if "run" not in table:
        return people
    return f"{people}, in {counted(table.groupby(['participant', 'run']).ngroups, 'run')}"


def _conditions(table: pd.DataFrame) -> str:
    if "condition" not in table:
        return "none"
    sizes = table.groupby("condition")["participant"].nunique()
    return listing((f"{name} ({size:,})" for name, size in sizes.items()), 20)


def _feature(column: pd.Series) -> str:
    if not pd.api.types.is_numeric_dtype(column):
        return f"{column.name} (text, {counted(column.nunique(), 'value')})"
    low, high = column.min(), column.max()
    return f"{column.name} ({low:.4g}{'/' if column.nunique() == 2 else ' to '}{high:.4g})"


def _accuracy(table: pd.DataFrame) -> str:
    share, judged = accuracy(table)
    if not judged:
        return "not known"
    return f"{share:.1%} (chance is {1 / len(categories(table)):.1%})"


def _design_notes(table: pd.DataFrame) -> list[str]:
    notes = []
    if "simulated" in table and table["simulated"].any():
        notes.append("These data are simulated.")
    if "condition" in table and "run" not in table:
        several = int((table.groupby("participant")["condition"].nunique() > 1).sum())
        if several:
            notes.append(
                f"Memory carries over between conditions for {counted(several, 'participant')} found in "
                "several, since no run column says otherwise."
            )
    return notes
