"""The reading options, declared once for Python, study files and the command line.

This module imports nothing heavy, so that `--help` is quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from catbayes.errors import InputError
from catbayes.support.options import Flag, Options, Pairs, Several, Text, declare

_WORD = Text(numbers=True)
# These may name several columns, of which each trial fills one.
ONE_OF_SEVERAL = ("response", "feedback", "category", "correct")


def option(name: str) -> str:
    """An option as Python and the command line spell it, for messages."""
    return f"{name}= (--{name.replace('_', '-')})"


def _text(help: str, metavar: str = "COLUMN") -> Any:
    return declare(_WORD, None, help, metavar)


def _list(help: str, metavar: str = "COLUMNS", commas: bool = True) -> Any:
    return declare(Several(_WORD, commas), (), help, metavar)


def _flag(help: str) -> Any:
    return declare(Flag(), False, help)


def _pairs(help: str, metavar: str, commas: bool = True) -> Any:
    return declare(Pairs(_WORD, _WORD, metavar, as_text=True, commas=commas), {}, help, metavar)


@dataclass(frozen=True)
class ReadOptions(Options):
    """How to read a study's files.

    A list or key=value option takes a string or several, as a repeated command-line option gives them;
    unless ``commas`` is false, each string may itself hold several items.
    """

    UNKNOWN: ClassVar[tuple[str, str]] = ("There is no", "reading option")
    spelled = staticmethod(option)

    participant: tuple[str, ...] = _list("Who responded. Several columns may make up one person.")
    trial: tuple[str, ...] = _list("The trial number, or several numbers that give the order: block,trial.")
    run: tuple[str, ...] = _list("What marks each fresh start of a person's memory.")
    condition: tuple[str, ...] = _list("The condition. Several columns are crossed.")
    segment: str | None = _text("The numbered stage of learning.")
    stimulus: str | None = _text("The stimulus's label.")
    item_type: str | None = _text("The kind of stimulus, for plots.")
    continued: bool = _flag("One ID in several files or sheets is one run that went on.")
    people: str | None = _text("A table with a row per person, whose columns become covariates.", "FILE")

    features: tuple[str, ...] = _list("The features: names, patterns (dim*) or ranges (size:angle).")
    text_features: tuple[str, ...] = _list("Features whose values are names, which match or differ.")
    digits: str | None = _text("A string with one character per feature, such as 010011.")
    stimuli: tuple[str, ...] = _list(
        "A stimulus table, joined on the columns that it shares with the trials, or a pattern for each person's own.",
        "FILE",
        commas=False,
    )
    standardise: bool = _flag("Give each numeric feature mean 0 and standard deviation 1.")

    response: tuple[str, ...] = _list("The category chosen. Of several columns, the one that is filled.", commas=False)
    feedback: tuple[str, ...] = _list("The category taught.", commas=False)
    category: tuple[str, ...] = _list("The correct answer.", commas=False)
    correct: tuple[str, ...] = _list(
        "Feedback that said only right or wrong, or when it said right: 'fb == 2'.", commas=False
    )
    categories: tuple[str, ...] = _list("All the category labels, if not just those taught.", "LABELS")
    no_feedback: tuple[str, ...] = _list(
        "Trials that had no feedback, such as 'phase == test'.", "FILTER", commas=False
    )
    recode: Mapping[str, str] = _pairs("Translate responses into categories: f=A,j=B.", "CODE=CATEGORY")
    missed: tuple[str, ...] = _list("Responses that mean no response, such as timeout.", "CODES")
    stray_as_missed: bool = _flag("Treat every response that is no category as missed.")
    count: str | None = _text("How many identical responses the row stands for.")
    counts: Mapping[str, str] = _pairs("Pooled counts, a column per category: A=n_a,B=n_b.", "CATEGORY=COLUMN")

    keep: tuple[str, ...] = _list("Read only the rows that pass, such as 'age >= 18'.", "FILTER", commas=False)
    hold_out: tuple[str, ...] = _list(
        "Responses to leave out of a fit and predict afterwards, such as 'phase == test'.", "FILTER", commas=False
    )
    ignore: tuple[str, ...] = _list("Columns to leave out, such as a 'count' that means something else.")
    split: Mapping[str, str] = _pairs(
        "Cut a column, or the file's name, into new columns: filename={group}_{subject:d}.",
        "COLUMN=PATTERN",
        commas=False,
    )

    columns: tuple[str, ...] = _list("The names of the columns, for files without a header.", "NAMES")
    sheet: str | None = _text("The one sheet, or R data frame, to read.", "NAME")
    separator: str | None = _text("What separates cells, if it is not recognised: ; or tab or space.", "MARK")
    decimal: str | None = _text("The decimal mark, . or , where the file leaves it in doubt.", "MARK")
    encoding: str | None = _text("The text encoding, if neither Unicode nor Western European.", "NAME")
    folder: str | None = _text("Where relative paths start, in place of a study file's folder.", "DIR")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Options from keyword arguments, a study file or the command line. Empty ones are not set."""
        return super().of({name: value if is_set(value) else None for name, value in given.items()})

    def given(self) -> dict[str, Any]:
        """The options that are set, as plain values for JSON or TOML."""
        values = {name: value for name, value in vars(self).items() if is_set(value)}
        values |= {name: values[name][0] for name in ONE_OF_SEVERAL if len(values.get(name, ())) == 1}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def __post_init__(self) -> None:
        super().__post_init__()
        for one, other in [
            ("feedback", "correct"),
            ("counts", "count"),
            ("counts", "response"),
            ("counts", "trial"),
        ]:
            if getattr(self, one) and getattr(self, other):
                raise InputError(f"Give {option(one)} or {option(other)}, not both.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter and len(self.delimiter) > 1:
            raise InputError(f"{option('separator')} must be one character, 'tab' or 'space'.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{option('encoding')} must be like cp1251, not {self.encoding!r}.") from None

    @property
    def correct_filter(self) -> str | None:
        return next((text for text in self.correct if "==" in text), None)

    @property
    def filters(self) -> list[tuple[str, str]]:
        """Each filter, after the option that holds it."""
        texts = {"keep": self.keep, "no_feedback": self.no_feedback, "correct": (self.correct_filter or "",)}
        texts["hold_out"] = self.hold_out
        return [(name, text) for name, own in texts.items() for text in own if text]

    @property
    def response_columns(self) -> list[str]:
        """The names of which a table of trials has at least one."""
        named = [*self.response, *(part for name in self.response for part in name.split(",")), *self.counts.values()]
        return named or ["response"]

    @property
    def delimiter(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)


def is_set(value: Any) -> bool:
    empty = isinstance(value, str | list | tuple | Mapping) and not value
    return not (value is None or value is False or empty)
