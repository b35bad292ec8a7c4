"""The one validator for options, whether they come from Python, the command line or a study file.

An option is a field of an `Options` dataclass, declared with its `Kind`. This module imports nothing
heavy, so that `--help` is quick.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from os import PathLike
from sys import float_info
from typing import Any, ClassVar, Self

from catbayes.errors import InputError


def choose(what: str, value: Any, choices: Collection[str], opening: str = "Unknown") -> None:
    if not isinstance(value, Hashable) or value not in choices:
        names = list(map(str, choices))
        close = get_close_matches(str(value), names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{opening} {what} {value!r}.{hint} Choose from: {', '.join(names[:40])}.")


def _is_several(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0
    )


def as_list(value: Any) -> list[Any]:
    """Options that take several values also take one, or a comma-separated string."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if _is_several(value) or isinstance(value, Mapping) else [value]


class Kind:
    """What an option accepts."""

    def check(self, name: str, value: Any) -> Any:
        """The value in its one plain form, so that equal options have equal digests."""
        raise NotImplementedError

    def typed(self, name: str, value: Any) -> Any:
        """What the command line's text stands for, ready for `check`."""
        return value


@dataclass(frozen=True)
class Text(Kind):
    numbers: bool = False  # a label or a column may be named by a number

    def check(self, name: str, value: Any) -> str:
        if not isinstance(value, str | PathLike) and not (
            self.numbers and hasattr(value, "real") and not _is_several(value)
        ):
            raise InputError(
                f"{name} must be {'a name or a label' if self.numbers else 'text, in quotes'}, not {value!r}."
            )
        return str(value)


@dataclass(frozen=True)
class Flag(Kind):
    def check(self, name: str, value: Any) -> bool:
        if type(value).__name__ != "bool":  # NumPy's has the same name
            raise InputError(f"{name} must be true or false, without quotes, not {value!r}.")
        return bool(value)


@dataclass(frozen=True)
class Choice(Kind):
    values: Collection[str]
    what: str | None = None  # one value's name in messages, if not the option's

    def check(self, name: str, value: Any) -> str:
        choose(self.what or name, value, self.values)
        return str(value)


@dataclass(frozen=True)
class Number(Kind):
    low: float = 0
    high: float = inf
    positive: bool = False
    whole: bool = False

    def check(self, name: str, value: Any) -> Any:
        numeric = isinstance(value, Integral if self.whole else Real) and not isinstance(value, bool)
        if (
            not numeric
            or not self.low <= value <= self.high
            or abs(value) > float_info.max
            or (self.positive and value == 0)
        ):
            start = "above 0" if self.positive else f"at least {self.low:,}"
            end = f" and at most {self.high:,}" * (self.high < inf)
            raise InputError(f"{name} must be a {'whole ' * self.whole}number {start}{end}, not {value!r}.")
        return int(value) if self.whole else float(value)

    def typed(self, name: str, value: str) -> Any:
        try:
            return int(value) if self.whole else float(value)
        except ValueError:
            return value


def whole(low: int, high: float = inf) -> Number:
    return Number(low, high, whole=True)


@dataclass(frozen=True)
class Several(Kind):
    """One value or a list of them. With `commas`, a string may itself hold several."""

    each: Kind
    commas: bool = True

    def check(self, name: str, value: Any) -> tuple[Any, ...]:
        items = list(value) if _is_several(value) else [value]
        if self.commas:
            items = [part for item in items for part in (as_list(item) if isinstance(item, str) else [item])]
        return tuple(self.each.check(f"Each of {name}", item) for item in items)


@dataclass(frozen=True)
class Pairs(Kind):
    """Values by name. The command line gives them as NAME=VALUE, and with `as_text` so may anything else."""

    key: Kind
    value: Kind
    form: str = "NAME=VALUE"
    as_text: bool = False
    commas: bool = False

    def check(self, name: str, value: Any) -> dict[str, Any]:
        if self.as_text and not hasattr(value, "items"):
            value = self.typed(name, value)
        if not hasattr(value, "items"):
            raise InputError(f"{name} must be a table or dict with a value for each name, not {value!r}.")
        return {self.key.check(name, key): self.value.check(str(key), item) for key, item in value.items()}

    def typed(self, name: str, value: Any) -> dict[str, str]:
        found: dict[str, str] = {}
        for text in Several(Text(numbers=True), self.commas).check(name, value):
            key, equals, item = (part.strip() for part in text.partition("="))
            if not equals or found.setdefault(key, item) != item:
                raise InputError(f"{name} takes {self.form}, once for each name, not {text!r}.")
        return found


@dataclass(frozen=True)
class Checked(Kind):
    """Whatever a function of the option's name and value accepts."""

    function: Callable[[str, Any], Any]
    words: tuple[str, ...] = ()  # if there are any, all other text names a file

    def check(self, name: str, value: Any) -> Any:
        return self.function(name, value)


def declare(kind: Kind, default: Any = MISSING, help: str | None = None, metavar: str | None = None) -> Any:
    """A field of an `Options` dataclass. Fields that are not declared are internal, and no user can set them."""
    metadata = {"kind": kind, "help": help, "metavar": metavar}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """Checks its declared fields when it is made, so an instance is always valid."""

    UNKNOWN: ClassVar[tuple[str, str]] = ("Unknown", "option")  # how to begin refusing a name

    def __post_init__(self) -> None:
        for own in fields(self):
            value = getattr(self, own.name)
            if "kind" in own.metadata and (value is not None or own.default is not None):
                object.__setattr__(self, own.name, own.metadata["kind"].check(self.spelled(own.name), value))

    @staticmethod
    def spelled(name: str) -> str:
        """An option's name in messages."""
        return name

    @classmethod
    def declared(cls) -> dict[str, Mapping[str, Any]]:
        """Each option's `kind`, `help` and `metavar`."""
        return {own.name: own.metadata for own in fields(cls) if "kind" in own.metadata}

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Some of the options, checked one by one. Those that are None are left out."""
        declared = cls.declared()
        for name in given:
            choose(cls.UNKNOWN[1], name, declared, cls.UNKNOWN[0])
        return {
            name: declared[name]["kind"].check(cls.spelled(name), value)
            for name, value in given.items()
            if value is not None
        }

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a command's parameters that are options of this class and were typed, checked."""
        own = {name: about["kind"] for name, about in cls.declared().items() if given.get(name) not in (None, ())}
        return cls.checked({name: kind.typed(cls.spelled(name), given[name]) for name, kind in own.items()})

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From keyword arguments or a study file's table. None means the default."""
        return cls(**cls.checked(given))
