"""Read a formula's right-hand side, and build its model matrix.

formulaic would evaluate any Python, and it joins users' labels into names that cannot be taken apart again.
So it is given only numbered columns with numbered levels: no formula runs code, and no label changes a model.
"""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.cells import keys
from catbayes.trials.columns import find
from catbayes.trials.messages import quoted
from catbayes.trials.table import progress, scored_rows

_LEVEL = r"""(?P<level>'[^']*'|"[^"]*"|[^\s'"(),=]+)"""
# Ours, formulaic's and patsy's ways to name a reference level.
_REFERENCE = (
    rf"(?P<contrast>(?:contr\.treatment|Treatment)\(\s*)?(?:(?:reference|base)\s*=\s*)?{_LEVEL}(?(contrast)\s*\))"
)
_CALL_OR_QUOTED = re.compile(
    rf"`[^`]*`|(?<![\w.])(?P<function>C|log)\(\s*(?P<column>`[^`]+`|[\w.]+)\s*(?:,\s*{_REFERENCE}\s*)?\)"
)
_WORDS = {"<": "lt", ">": "gt", "≤": "le", "≥": "ge", "=": "eq", "+": "plus", "-": "minus", "%": "percent", ".": "dot"}
# What to spell out in a factor's levels, until their names differ: nothing, all but separators, everything.
_SPELLINGS = (r"(?!)", r"(?!(?<=\w)[,.:/-]\w)[^\w\s]", r"[\W_]")


class Factor(NamedTuple):
    column: str
    function: str = ""  # "C", "log" or none
    reference: str | None = None

    def __str__(self) -> str:
        return f"{self.function}({self.column})" if self.function else self.column


class Column(NamedTuple):
    """Of the model matrix."""

    parts: list[str]  # one label for each factor of its term
    values: np.ndarray


def split_formula(formula: str) -> tuple[str, str]:
    parameter, tilde, terms = formula.partition("~")
    if not tilde or not terms.strip():
        raise InputError(f"Cannot read the formula {formula!r}. Write it like: decay ~ group + age")
    return parameter.strip(), terms.strip()


def name_part(label: str) -> str:
    return re.sub(r"\W+", "_", label.replace("[T.", "[")).strip("_")


def _parse(formula: str) -> tuple[Any, dict[str, Factor]]:
    """formulaic's terms, and what each of their factors stands for."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    calls: dict[Factor, str] = {}

    def as_column(match: re.Match[str]) -> str:
        if not match["function"]:
            return match[0]
        level = match["level"] and match["level"].strip("'\"")
        call = Factor(match["column"].strip("`"), match["function"], level)
        return "`" + calls.setdefault(call, f"{call} {len(calls)}") + "`"

    text = _CALL_OR_QUOTED.sub(as_column, split_formula(formula)[1])
    try:
        # formulaic takes Bambi's (1 | participant) for a syntax error, which would not say what to do.
        terms = None if "|" in re.sub("`.*?`", "", text) else Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"Cannot read the formula {formula!r}: {str(error).splitlines()[0]}") from None
    if not isinstance(terms, SimpleFormula):
        raise InputError(
            f"Leave | out of the formula {formula!r}: every within-person term already varies by participant."
        )
    called, factors = {name: call for call, name in calls.items()}, {}
    for own in (own for term in terms for own in term.factors if own.eval_method.value != "literal"):
        factor = factors[own.expr] = called.get(own.expr.strip("`"), Factor(own.expr))
        if (own.eval_method.value != "lookup" and not factor.function) or (factor.reference and factor.function != "C"):
            raise InputError(
                f"The formula {formula!r} may use columns, log(column), C(column) and C(column, reference='level'), "
                "but nothing else. Add anything else to the table as a column."
            )
    return terms, factors


def _column(formula: str, name: str, trials: pd.DataFrame) -> str:
    """The table's own name for a column that a formula can use."""
    if (found := find(trials.columns, name)) is None:
        raise InputError(
            f"The formula {formula!r} uses {name!r}, which is not a column, nor C or log "
            f"of one. The columns are: {', '.join(trials.columns)}."
        )
    if found == "response":
        raise InputError(f"The formula {formula!r} would predict the response from itself.")
    if (empty := trials[found].isna()).any():
        raise InputError(
            f"Column {found!r}, in the formula {formula!r}, is empty on {empty.sum():,} trials, first for "
            f"participant {trials['participant'][empty].iloc[0]!r}. Fill it in, or filter those rows out."
        )
    if trials[found].nunique() < 2:
        raise InputError(f"Column {found!r} has one value, so its effect in {formula!r} cannot be identified.")
    return found


def covariates(formula: str, trials: pd.DataFrame) -> list[str]:
    """The columns that a formula uses."""
    return list(dict.fromkeys(_column(formula, factor.column, trials) for factor in _parse(formula)[1].values()))


def _fitted(column: pd.Series, trials: pd.DataFrame) -> pd.Series:
    """Trials added for prediction keep the fit's coding."""
    return column.iloc[: trials.attrs.get("fitted_rows")]


def _centred(column: pd.Series, trials: pd.DataFrame) -> pd.Series:
    """So that the intercept's prior describes an average person."""
    return column - _fitted(column, trials).mean()


def declared_levels(trials: pd.DataFrame, name: str) -> list[str]:
    """A column's levels in the order that the user's Categorical gave them, if it was one."""
    if isinstance(trials[name].dtype, pd.CategoricalDtype):
        return [str(level) for level in trials[name].cat.categories]
    return trials.attrs.get("levels", {}).get(name, [])


def _word(symbol: re.Match[str]) -> str:
    return f" {_WORDS.get(symbol[0]) or unicodedata.name(symbol[0], f'u{ord(symbol[0])}').lower()} "


def _nameable(levels: list[str]) -> list[str]:
    """The levels, with symbols in words where `name_part` would otherwise lose one or confuse two."""
    for pattern in _SPELLINGS:
        spelled = [" ".join(re.sub(pattern, _word, level).split()) for level in levels]
        if len({name_part(level) for level in spelled} - {""}) == len(levels):
            break
    return spelled


def _categorical(factor: Factor, trials: pd.DataFrame, format_version: int) -> tuple[pd.Series, list[str]]:
    """Each trial's level as a number, the reference first, and the levels' labels."""
    column = trials[factor.column]
    column = column if pd.api.types.is_numeric_dtype(column) else column.astype(str)
    levels = sorted(_fitted(column, trials).unique())
    if format_version > 1:
        place = {level: index for index, level in enumerate(declared_levels(trials, factor.column))}
        levels.sort(key=lambda level: place.get(level, len(place)))
    if factor.reference is not None:
        if not (named := np.flatnonzero(keys(levels) == keys([factor.reference])[0]).tolist()):
            raise InputError(
                f"Column {factor.column!r} has no level {factor.reference!r} to take as the reference. "
                f"Its levels are {quoted(map(str, levels), 20)}."
            )
        levels.insert(0, levels.pop(named[0]))
    codes = pd.Index(levels).get_indexer(pd.Index(column))
    if (codes < 0).any():
        raise InputError(
            f"Column {factor.column!r} has {quoted(column[codes < 0].astype(str).unique())}, for which the fit has no "
            f"coefficient. Its levels are {quoted(map(str, levels), 20)}."
        )
    labels = [str(level) for level in levels]
    coded = pd.Series(pd.Categorical.from_codes(codes, pd.RangeIndex(len(levels))))
    return coded, _nameable(labels) if format_version > 1 else labels


def _numeric(formula: str, factor: Factor, trials: pd.DataFrame, also_levels: bool) -> pd.Series:
    column = trials[factor.column]
    if factor.function == "log":
        if not pd.api.types.is_numeric_dtype(column) or not (column > 0).all():
            raise InputError(
                f"The formula {formula!r} takes the log of {factor.column!r}, which needs positive values."
            )
        return _centred(column.transform(np.log), trials)
    if also_levels:
        return column
    if factor.column == "segment":
        return pd.Series(progress(trials))
    return column if _fitted(column, trials).isin([0, 1]).all() else _centred(column, trials)


def _encoded(
    formula: str, factors: list[Factor], trials: pd.DataFrame, format_version: int
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The numbered columns for formulaic, and the label of each name that it can give back."""
    table, labels = {}, {"Intercept": "Intercept"}
    as_levels = {factor.column for factor in factors if factor.function == "C"}
    for index, factor in enumerate(factors):
        name, numeric = f"v{index}", pd.api.types.is_numeric_dtype(trials[factor.column])
        if factor.function == "log" or (numeric and not factor.function):
            table[name] = _numeric(formula, factor, trials, factor.column in as_levels).to_numpy(float)
            labels[name] = str(factor)
        else:
            table[name], levels = _categorical(factor, trials, format_version)
            for mark in ("", "T."):
                labels |= {f"{name}[{mark}{code}]": f"{factor}[{mark}{level}]" for code, level in enumerate(levels)}
    return pd.DataFrame(table, pd.RangeIndex(len(trials))), labels


def formula_columns(formula: str, trials: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(_column(formula, factor.column, trials) for factor in _parse(formula)[1].values()))


def model_terms(formula: str, trials: pd.DataFrame, format_version: int) -> list[list[Column]]:
    """Each term's columns."""
    from formulaic import SimpleFormula
    from formulaic.parser import types

    terms, written = _parse(formula)
    factors = [factor._replace(column=_column(formula, factor.column, trials)) for factor in written.values()]
    table, labels = _encoded(formula, factors, trials, format_version)
    numbered = {expr: types.Factor(name, eval_method="lookup") for expr, name in zip(written, table, strict=True)}
    plain = [types.Term([numbered.get(own.expr, own) for own in term.factors]) for term in terms]
    matrix = SimpleFormula(plain, _ordering="none").get_model_matrix(table, na_action="ignore")
    values = matrix.to_numpy(float)
    if not np.isfinite(values).all():
        raise InputError(f"The formula {formula!r} gives values that are not finite. Correct its columns.")
    scored = values[scored_rows(trials)]
    if matrix.empty or np.linalg.matrix_rank(scored / np.abs(values).max(0).clip(1e-300)) < matrix.shape[1]:
        raise InputError(
            f"The terms of {formula!r} cannot be identified: on the scored trials, one is constant or "
            "repeats the others. Remove it."
        )
    parts = [[labels[part] for part in name.split(":")] for name in matrix]
    if format_version == 1:  # such fits took a colon in a label for an interaction
        parts = [":".join(own).split(":") for own in parts]
    return [[Column(parts[i], values[:, i]) for i in own] for own in matrix.model_spec.term_indices.values()]
