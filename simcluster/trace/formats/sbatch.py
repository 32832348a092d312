"""The options in sacct's SubmitLine that no other field records."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_DEFAULT_NICE = 100
_SHORT_SWITCHES = "hHkOQsvVW"
# These take no value, or one only after "=". Every other option takes the next word.
_SWITCHES = {
    *("contiguous", "exclusive", "get-user-env", "help", "hold", "ignore-pbs", "nice", "no-kill"),
    *("no-requeue", "overcommit", "oversubscribe", "parsable", "propagate", "quiet", "reboot"),
    *("requeue", "spread-job", "spread-segments", "consolidate-segments", "stepmgr", "test-only"),
    *("usage", "use-min-nodes", "verbose", "version", "wait", "oom-kill-step"),
}
# sbatch takes any beginning of a name that no other option shares.
_SHORTEST = {
    "partition": "part",
    "nice": "ni",
    "no-requeue": "no-r",
    "requeue": "req",
    "wrap": "wr",
}


class SbatchOptions(NamedTuple):
    partitions: str = ""
    nice: float = math.nan
    no_requeue: bool = False


def parse_submit_line(line: str) -> SbatchOptions:
    """What a command line gave to sbatch itself. The last of an option's values holds."""
    found = SbatchOptions()
    for name, value in _options(line):
        if name in ("p", "partition"):
            found = found._replace(partitions=value.strip("'\""))
        elif name == "nice" and re.fullmatch(r"(?:[+-]?[0-9]{1,10})?", value):
            found = found._replace(nice=int(value or _DEFAULT_NICE))
        elif name in ("requeue", "no-requeue"):
            found = found._replace(no_requeue=name == "no-requeue")
    return found


def _options(line: str) -> Iterator[tuple[str, str]]:
    """Each option with its value, up to the script or --wrap.

    Slurm records the words without their quotes, so where the text of --wrap ends is not known.
    """
    words = iter(line.split())
    if next(words, "").rpartition("/")[2] != "sbatch":
        return
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            return
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            for whole, shortest in _SHORTEST.items():
                if whole.startswith(name) and name.startswith(shortest):
                    name = whole
            if name == "wrap":
                return
            yield name, value if equals or name in _SWITCHES else next(words, "")
        elif letters := word[1:].lstrip(_SHORT_SWITCHES):
            yield letters[0], letters[1:] or next(words, "")
