"""Limits of size, far above real studies, so that a wrong file is refused before it fills the memory."""

from catbayes.errors import InputError

LIMITS = {
    "files": 20_000,
    "bytes": 500_000_000,
    "rows": 5_000_000,
    "columns": 2_000,
    "cells": 200_000_000,
    "features": 200,
    "categories": 100,
    "pairs of a stimulus and a text value": 50_000_000,
}


def check_limit(
    what: str, size: int, subject: str, remedy: str = "Split the study into parts.", *, at_least: bool = False
) -> None:
    if size > LIMITS[what]:
        raise InputError(
            f"{subject} has {'at least ' * at_least}{size:,} {what}; the limit is {LIMITS[what]:,}. {remedy}"
        )


def check_shape(rows: int, columns: int, subject: str) -> None:
    check_limit("rows", rows, subject)
    check_limit("columns", columns, subject, "Save only the columns that you need.")
    check_limit("cells", rows * columns, subject, "Save only the columns that you need.")
