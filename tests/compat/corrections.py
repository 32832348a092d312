"""Results of the release that were wrong, and so may differ now.

An entry names the files that may differ, as patterns of CASE/FILE, and says why. A pattern that
matches no difference fails the check, so none outlives its reason.
"""

from typing import NamedTuple


class Correction(NamedTuple):
    files: tuple[str, ...]
    reason: str


CORRECTIONS: list[Correction] = []
