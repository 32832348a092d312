"""Results of the release that were wrong, and so may differ now.

An entry names what may differ, as patterns of CASE/FILE:FIELD, and says why. A pattern that
matches no difference fails the check, so none outlives its reason.
"""

from typing import NamedTuple


class Correction(NamedTuple):
    files: tuple[str, ...]
    reason: str


CORRECTIONS: list[Correction] = [
    Correction(
        ("openb/printed.json:warnings", "openb/summary.json:warnings"),
        "The pods that end at the trace's last second, and so ran longer, were not mentioned.",
    ),
    Correction(
        ("compare-clusters/*:jobs_slower", "compare-clusters/printed.json:warnings"),
        "A dropped job counts as slower, and the warning gives the GPU time that was dropped.",
    ),
]
