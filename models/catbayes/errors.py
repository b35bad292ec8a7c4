"""The one error that users are meant to see, and what they are told while a run goes on."""

import sys


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy."""


def tell(message: str) -> None:
    """Print to standard error, above any progress bars."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
