"""A small simulated study to save in many ways, and reading it as the command line would."""

import re
import shlex

import click
import numpy as np
import pandas as pd

from catbayes.cli import options
from catbayes.trials import read_trials

NAMED = "--participant subject --features size,angle --category answer --response choice"


def study(people=3, n=48, repeats=True):
    """Large things are dax. Everybody is wrong on every fourth trial, and the last third is a test."""
    rng = np.random.default_rng(0)
    total, position = people * n, np.tile(np.arange(n), people)
    size = rng.choice([1.25, 2.5, 3.75, 5], total) if repeats else rng.uniform(1, 5, total).round(4)
    angle = rng.choice([15, 30], total) if repeats else rng.uniform(15, 30, total).round(4)
    return pd.DataFrame(
        {
            "subject": np.repeat([f"s{person + 1}" for person in range(people)], n),
            "phase": np.where(position < 2 * n // 3, "train", "test"),
            "size": size,
            "angle": angle,
            "answer": np.where(size > 3, "dax", "blick"),
            "choice": np.where((size > 3) != (position % 4 == 1), "dax", "blick"),
        }
    )


def assert_holds(table, expected):
    """The table has these trials, in this order."""
    for ours, theirs in {"participant": "subject", "category": "answer", "response": "choice"}.items():
        assert table[ours].astype("str").fillna("").tolist() == expected[theirs].fillna("").tolist()
    assert table[["size", "angle"]].to_numpy().tolist() == expected[["size", "angle"]].to_numpy().tolist()


@click.command()
@options.reading
def _reading(**given):
    """Only parses."""


def read(source, *flags):
    return read_trials(source, **_reading.make_context("read", shlex.split(" ".join(flags))).params)


def advice(message, after):
    """The flags that a message offers after these words."""
    flag = r"""--[a-z-]+(?: (?!--)(?:"[^"]*"|\S*[^\s.,]))?"""
    return re.search(rf"{after}.*? ({flag}(?: {flag})*)", str(getattr(message, "value", message)))[1]


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else content.to_csv(index=False)
    path.write_text(text, encoding="utf-8")
    return path


def noted(table, *words):
    return any(all(word in note for word in words) for note in table.attrs["notes"])
