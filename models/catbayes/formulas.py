"""Split a formula such as `decay ~ group + age` into what varies within people and what varies between."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from catbayes.design import scored_rows
from catbayes.errors import InputError
from catbayes.layout import progress

# formulaic would evaluate any Python. Only these forms reach it, so a study file cannot run code.
_CALL = re.compile(r"(?:C|log)\((\w+)\)")


@dataclass
class Predictor:
    """A column of the model matrix, as one value per unit."""

    label: str
    values: np.ndarray
    typical_change: float  # its coefficient's prior is scaled by the inverse
    baseline: bool  # its coefficient is the parameter's level, not a change in it


@dataclass
class Coefficient:
    """A participant-level coefficient: what it multiplies on each trial, and what moves its mean."""

    label: str  # empty for the intercept
    within: np.ndarray
    typical_change: float
    between: list[Predictor] = field(default_factory=list)


def split_formula(formula: str) -> tuple[str, str]:
    parameter, tilde, terms = formula.partition("~")
    if not tilde or not terms.strip():
        raise InputError(f"Cannot read the formula {formula!r}. Write it like: decay ~ group + age")
    return parameter.strip(), terms.strip()


def name_part(label: str) -> str:
    return re.sub(r"\W+", "_", label.replace("[T.", "[")).strip("_")


def _centred(column: pd.Series, trials: pd.DataFrame) -> pd.Series:
    """So that the intercept's prior describes an average person."""
    return column - column.iloc[: trials.attrs.get("fitted_rows")].mean()


def _covariates(formula: str, factors: list[str], trials: pd.DataFrame) -> pd.DataFrame:
    table = {}
    for factor in factors:
        call = _CALL.fullmatch(factor)
        name = call[1] if call else factor
        if name not in trials:
            raise InputError(
                f"The formula {formula!r} uses {factor!r}, which is not a column, nor C or log "
                f"of one. The columns are: {', '.join(trials.columns)}."
            )
        if name == "response":
            raise InputError(f"The formula {formula!r} would predict the response from itself.")
        if (empty := trials[name].isna()).any():
            raise InputError(
                f"Column {name!r}, in the formula {formula!r}, is empty on {empty.sum():,} trials, first for "
                f"participant {trials['participant'][empty].iloc[0]!r}. Fill it in, or filter those rows out."
            )
        column = trials[name]
        fitted = column.iloc[: trials.attrs.get("fitted_rows")]
        if column.nunique() < 2:
            raise InputError(f"Column {name!r} has one value, so its effect in {formula!r} cannot be identified.")
        if not pd.api.types.is_numeric_dtype(column):
            table[name] = column.astype(str).astype(object)
        elif f"C({name})" in factors:
            table[name] = column
        elif name == "segment":
            table[name] = pd.Series(progress(trials))
        else:
            table[name] = column if fitted.isin([0, 1]).all() else _centred(column, trials)
    return pd.DataFrame(table, index=trials.index)


def _model_matrix(formula: str, trials: pd.DataFrame) -> pd.DataFrame:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    def log(column: pd.Series) -> pd.Series:
        """Of the table's own values, since the column that formulaic holds is centred."""
        return _centred(trials[column.name].transform(np.log), trials)

    try:
        # formulaic takes Bambi's (1 | participant) for a syntax error, which would not say what to do.
        terms = None if "|" in re.sub("`.*?`", "", formula) else Formula(split_formula(formula)[1])
        if not isinstance(terms, SimpleFormula):
            raise InputError(
                f"Leave | out of the formula {formula!r}: every within-person term already varies by participant."
            )
        factors = [f for term in terms for f in term.factors if f.eval_method.value != "literal"]
        for factor in factors:
            if factor.eval_method.value != "lookup" and not _CALL.fullmatch(factor.expr):
                raise InputError(
                    f"The formula {formula!r} may use columns, and C or log of a column, but not "
                    f"{factor.expr!r}. Add it to the table as a column."
                )
        with np.errstate(all="ignore"):
            table = _covariates(formula, [factor.expr for factor in factors], trials)
            matrix = terms.get_model_matrix(table, na_action="ignore", context={"log": log})
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"Cannot read the formula {formula!r}: {str(error).splitlines()[0]}") from None
    if not np.isfinite(matrix.to_numpy(float)).all():
        raise InputError(f"The formula {formula!r} gives values that are not finite. A log needs positive values.")
    scored = matrix.to_numpy(float)[scored_rows(trials)]
    if (
        matrix.empty
        or np.linalg.matrix_rank(scored / np.abs(matrix.to_numpy(float)).max(0).clip(1e-300)) < matrix.shape[1]
    ):
        raise InputError(
            f"The terms of {formula!r} cannot be identified: on the scored trials, one is constant or "
            "repeats the others. Remove it."
        )
    return matrix


def _multiple(column: np.ndarray, of: np.ndarray, unit: np.ndarray) -> np.ndarray | None:
    """Each unit's factor, if the column is `of` times something that is constant within units."""
    factor = np.bincount(unit, column * of) / np.bincount(unit, of * of).clip(1e-300)
    return factor if np.allclose(factor[unit] * of, column, rtol=0, atol=1e-9 * np.abs(column).max()) else None


def _within_part(term: pd.DataFrame, label: str, unit: np.ndarray) -> tuple[str, np.ndarray]:
    """A column's label and values. `group:segment` has a column per group, but they are one slope."""
    column, labels = term[label].to_numpy(float), [str(name).split(":") for name in term]
    for position in range(len(labels[0])):
        rests = [parts[:position] + parts[position + 1 :] for parts in labels]
        rest = rests[term.columns.get_loc(label)]
        whole = term.loc[:, [own == rest for own in rests]].to_numpy(float).sum(axis=1)
        if rest and (whole != column).any() and _multiple(column, whole, unit) is not None:
            return ":".join(rest), whole
    return label, column


def _typical_change(column: np.ndarray) -> float:
    return 1.0 if np.abs(column).max() <= 1 and np.ptp(column) in (0, 1) else 2 * column.std()


def coefficients(formula: str, trials: pd.DataFrame, unit: np.ndarray, format_version: int) -> list[Coefficient]:
    """The intercept, then one coefficient per within-person column. Interactions with between-person terms
    move that coefficient's mean."""
    matrix = _model_matrix(formula, trials)
    found = [Coefficient("", np.ones(len(trials)), 1.0)]
    for order, indices in enumerate(matrix.model_spec.term_indices.values()):
        term = matrix.iloc[:, list(indices)]
        for label, values in term.items():
            column = values.to_numpy(float)
            if all(_multiple(column, known.within, unit) is None for known in found):
                name, within = _within_part(term, label, unit)
                found.append(Coefficient(name, within, _typical_change(within)))
            for coefficient in found:
                if (factor := _multiple(column, coefficient.within, unit)) is not None:
                    coefficient.between.append(Predictor(label, factor, _typical_change(column), order == 0))
                    break
    levels = [predictor.values for predictor in found[0].between if predictor.baseline]
    if not levels or not np.allclose(sum(levels), 1):
        raise InputError(f"The formula {formula!r} needs an intercept, or a between-person factor in its place.")
    return found
