"""From a file's bytes to its text."""

import math
from contextlib import suppress
from pathlib import Path

import charset_normalizer

from catbayes.errors import InputError
from catbayes.trials.limits import check_limit
from catbayes.trials.options import option

# A table is mostly digits, which gives too little evidence to choose among all the world's code pages.
_NOT_UTF8 = ["utf_16", "utf_16_le", "utf_32", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    try:
        check_limit("bytes", path.stat().st_size, str(path))
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    text: object = None
    with suppress(UnicodeError):
        text = content.decode(encoding or "utf-8-sig")
    if not encoding and (text is None or "\0" in str(text)):  # no text holds a NUL, but UTF-16's bytes do
        text = charset_normalizer.from_bytes(content, cp_isolation=_NOT_UTF8, threshold=math.inf).best()
    if text is None or "\0" in str(text):
        raise InputError(
            f"{path} is not text in {encoding or 'a usual encoding'}: it has NUL bytes or others that stand for no "
            f"character. Save it as UTF-8 CSV, or name its encoding with {option('encoding')}."
        )
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
