"""Slurm's spellings of numbers, times and resources in its configuration."""

import math
import re
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime

from simcluster.cluster.fields import PreemptMode
from simcluster.core.errors import InputError, unknown
from simcluster.core.units import DAY, HOUR, MINUTE

_NO_LIMIT = ("unlimited", "infinite", "none", "-1")
_SCALED = re.compile(r"(\d{1,15}(?:\.\d*)?|\.\d+)([KMGTP]?)", re.ASCII | re.IGNORECASE)
_TIME = re.compile(r"(?:(\d{1,5})-)?(\d{1,7}(?::\d{1,7}){0,2})", re.ASCII)
_GPU = re.compile(r"gpu(?::(?!no_consume)([^:]+))?(?::no_consume)?:(\d{1,9})|gpu", re.ASCII | re.I)
_PREEMPT_WORDS = ("OFF", "CANCEL", "REQUEUE", "SUSPEND", "GANG", "WITHIN", "PRIORITY", "CLUSTER")


def is_unset(text: str) -> bool:
    return text.strip().lower() in ("", "(null)", "n/a")


def whole(text: str) -> int:
    if not re.fullmatch(r"\d{1,10}", text, re.ASCII):
        raise InputError(f'"{text}" is not a whole number of 0 or more, with at most 10 digits.')
    return int(text)


def number(text: str) -> float:
    if not (match := _SCALED.fullmatch(text)) or match[2]:
        raise InputError(f'"{text}" is not a number of 0 or more, such as 1.5.')
    return float(text)


def count_limit(text: str) -> int | None:
    """A count, which Slurm may shorten to 2K. None if there is no limit."""
    if text.lower() in _NO_LIMIT:
        return None
    return whole(text[:-1]) * 1024 if text[-1] in "kK" else whole(text)


def yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "true", "1", "no", "false", "0"):
        raise InputError(f'"{text}" is neither YES nor NO.')
    return text.lower() in ("yes", "true", "1")


def names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def words(text: str, known: Collection[str] = ()) -> frozenset[str]:
    """A list of flags, in capitals."""
    found = names(text.upper())
    for word in found:
        if known and word not in known:
            raise unknown("value", word, known)
    return frozenset(found)


def preempt_words(text: str) -> frozenset[str]:
    found = words(text, _PREEMPT_WORDS)
    if len(found & {"OFF", "CANCEL", "REQUEUE", "SUSPEND"}) > 1:
        raise InputError(f'"{text}" names more than one way to preempt.')
    return found


def preempt_mode(found: frozenset[str]) -> PreemptMode:
    """What becomes of a victim. A job that Slurm would suspend is not preempted."""
    return "requeue" if "REQUEUE" in found else "cancel" if "CANCEL" in found else "off"


def time_limit(text: str) -> float | None:
    """Seconds, rounded up to the minute as Slurm does. None if there is no limit."""
    if text.lower() in _NO_LIMIT:
        return None
    if not (match := _TIME.fullmatch(text)):
        raise InputError(
            f'"{text}" is not a time as Slurm writes it: minutes, HH:MM:SS or DAYS-HH:MM:SS.'
        )
    fields = [int(field) for field in match[2].split(":")]
    units = (HOUR, MINUTE, 1) if match[1] or len(fields) == 3 else (MINUTE, 1)
    seconds = sum(field * unit for field, unit in zip(fields, units, strict=False))
    return int(match[1] or 0) * DAY + math.ceil(seconds / MINUTE) * MINUTE


def moment(text: str) -> datetime | None:
    """A date, or seconds since 1970 in UTC. None if it has not come yet."""
    if text.lower() in ("unknown", "none", "0"):
        return None
    if re.fullmatch(r"\d{9,10}", text, re.ASCII):
        return datetime.fromtimestamp(int(text), UTC)
    try:
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    raise InputError(
        f'"{text}" is not a date such as 2025-01-31T14:30:00. '
        "Export it with SLURM_TIME_FORMAT=standard."
    )


def gpus_by_type(text: str) -> dict[str, int]:
    """The GPUs of a Gres such as `gpu:a100:4(S:0-1),nic:2`. Those of no type are under ``."""
    gpus: Counter[str] = Counter()
    for entry in names(re.sub(r"\([^()]*\)", "", text)):
        entry = entry.removeprefix("gres/").removeprefix("gres:")
        if match := _GPU.fullmatch(entry):
            gpus[match[1] or ""] += int(match[2] or 1)
        if (not match and entry.lower().startswith("gpu:")) or not re.fullmatch(
            r"[a-z]\w[\w.:+-]*\w", entry, re.IGNORECASE
        ):
            raise InputError(f'"{text}" is not like gpu:8 or gpu:a100:8. It may be cut short.')
    return dict(gpus)


def tres_amounts(text: str) -> dict[str, float]:
    """`cpu=8,mem=64G,gres/gpu=2`, with memory in GB."""
    return {
        name: value * 1024 ** (_power(unit or "M") - 3 if name == "mem" else _power(unit))
        for name, value, unit in _tres(text)
    }


def tres_weights(text: str) -> dict[str, float]:
    """`CPU=1,GRES/gpu=16`."""
    return {name: value * 1024 ** _power(unit) for name, value, unit in _tres(text)}


def billing_weights(text: str) -> dict[str, float]:
    """The price of one of each, and of a GB. `Mem=0.25G` is per GB, and `Mem=0.25` per MB."""
    return {
        name: value * 1024 ** (3 - _power(unit or "M") if name == "mem" else -_power(unit))
        for name, value, unit in _tres(text)
    }


def _power(unit: str) -> int:
    return " KMGTP".index(unit.upper() or " ")


def _tres(text: str) -> list[tuple[str, float, str]]:
    entries: list[tuple[str, float, str]] = []
    for entry in names(text):
        name, _, value = (part.strip() for part in entry.lower().partition("="))
        if not name or not (match := _SCALED.fullmatch(value)):
            raise InputError(f'"{entry}" is not a resource and an amount, such as gres/gpu=4.')
        if any(name == earlier for earlier, _, _ in entries):
            raise InputError(f'"{text}" gives {name} twice.')
        entries.append((name, float(match[1]), match[2]))
    return entries
