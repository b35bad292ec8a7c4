"""What a model needs in order to decide by arithmetic, where a branch would keep it from running eight at a time."""

import math


def at_least(count: float) -> int:
    """A loop's length, from a count that depends on parameters. See "Write your own model" in the manual.

    Compiled code runs several parameter vectors together, and gives the largest of their counts.
    So the turns beyond `count` must change nothing.

    Examples
    --------
    >>> cb.at_least(3.0)
    3
    """
    return math.ceil(count)
