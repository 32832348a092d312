"""Slurm's host ranges, such as `gpu[01-04,07],login`."""

import math
import re
from collections.abc import Iterable
from itertools import groupby, product

from simcluster.core.errors import InputError

MAX_NODES = 100_000
_NAME = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_SPAN = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?", re.ASCII)
_NUMBERED = re.compile(r"(.*?)(\d{1,18})", re.ASCII)


def expand_hosts(text: str) -> list[str]:
    """Every name in a range. One of too many names is refused before any is made."""
    if _NAME.sub("", text).strip(", \t"):
        raise InputError(f'"{text}" is not a host range such as n[1-4,7]: check its brackets.')
    names = [re.split(r"\[(.*?)\]", name) for name in _NAME.findall(text)]
    spans = [[_spans(text, inside) for inside in parts[1::2]] for parts in names]
    count = sum(math.prod(sum(len(it) for it, _ in one) for one in name) for name in spans)
    if count > MAX_NODES:
        raise InputError(f'"{text}" names {count:,} nodes, but the most is {MAX_NODES:,}.')
    hosts = []
    for parts, brackets in zip(names, spans, strict=True):
        choices = [[f"{n:0{width}}" for span, width in one for n in span] for one in brackets]
        for numbers in product(*choices):
            hosts.append("".join(map("".join, zip(parts[::2], (*numbers, ""), strict=True))))
    return hosts


def compress_hosts(names: Iterable[str]) -> str:
    """A range that `expand_hosts` turns into the same names, in the same order."""
    words = []
    matches = [(name, _NUMBERED.fullmatch(name)) for name in names]
    for stem, group in groupby(matches, lambda pair: pair[1] and pair[1][1]):
        members = list(group)
        if stem is None or len(members) == 1:
            words += [name for name, _ in members]
            continue
        runs: list[list[str]] = []
        for digits in (name[len(stem) :] for name, _ in members):
            if runs and digits == f"{int(runs[-1][-1]) + 1:0{len(runs[-1][0])}}":
                runs[-1][1:] = [digits]
            else:
                runs.append([digits])
        words.append(f"{stem}[{','.join(map('-'.join, runs))}]")
    return ",".join(words)


def further_hosts(like: str, taken: Iterable[str], count: int) -> list[str]:
    """New names in the style of `like`, numbered on from the highest that is taken."""
    stem, digits = match.groups() if (match := _NUMBERED.fullmatch(like)) else (f"{like}-", "1")
    matches = filter(None, map(_NUMBERED.fullmatch, taken))
    last = max((int(match[2]) for match in matches if match[1] == stem), default=1)
    return [f"{stem}{last + step:0{len(digits)}}" for step in range(1, count + 1)]


def _spans(text: str, inside: str) -> list[tuple[range, int]]:
    """The numbers between two brackets, each stretch with the width to which it is padded."""
    spans = []
    for part in inside.split(","):
        match = _SPAN.fullmatch(part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f'"{text}" is not a host range: "{part}" is not like 3 or 3-7.')
        spans.append((range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])))
    return spans
