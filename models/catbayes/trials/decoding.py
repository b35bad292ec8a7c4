"""From a file's bytes to its text."""

from pathlib import Path

import charset_normalizer

from catbayes.errors import InputError
from catbayes.trials.limits import check_limit
from catbayes.trials.options import option

# A table is mostly digits, which gives too little evidence to choose among all the world's code pages.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    try:
        check_limit("bytes", path.stat().st_size, str(path))
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    match = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS, threshold=1.0
    ).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"{path} is not text in {encoding or 'a usual encoding'}. Save it as UTF-8 CSV, "
            f"or name its encoding with {option('encoding')}."
        )
    return str(match)
