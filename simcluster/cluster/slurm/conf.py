"""Reading slurm.conf, with the files that it includes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from simcluster.cluster.slurm.config import SETTING_NAMES
from simcluster.cluster.slurm.records import Line, Record

_MAX_DEPTH, _MAX_INCLUDES = 20, 1000
_PAIR = re.compile(r"""\s*(\w+)\s*=(?:\s*"([^"]*)"|\s+(?=\w+=)|\s*([^\s"]*))(?=\s|$|(?<=\s))""")
_INCLUDE = re.compile(r'\s*include\s+"?(.+?)"?\s*', re.IGNORECASE)
_USED_KEYS = {
    "nodename": (
        "Gres",
        "CPUs",
        "RealMemory",
        "Feature",
        "Features",
        "Weight",
        "Sockets",
        "CoresPerSocket",
        "ThreadsPerCore",
    ),
    "partitionname": (
        "Nodes",
        "Default",
        "MaxTime",
        "DefaultTime",
        "MaxNodes",
        "PriorityTier",
        "PriorityJobFactor",
        "PreemptMode",
        "TRESBillingWeights",
    ),
}
_LOOK_ALIKES = ("prepparameters",)  # keys of Slurm's that are spelt almost as one that we use
_UNUSED_LINES = ("downnodes", "frontendname")


@dataclass
class Conf:
    settings: Record
    nodes: list[Record] = field(default_factory=list)
    node_sets: list[Record] = field(default_factory=list)
    partitions: list[Record] = field(default_factory=list)
    included: list[Path] = field(default_factory=list)


def read_conf(path: Path, read: Callable[[Path], list[Line]], warnings: list[str]) -> Conf:
    """Its settings, and its nodes and partitions with their DEFAULT lines filled in."""
    conf = Conf(Record(Line(str(path), 1, "")))
    lists = {"nodename": conf.nodes, "partitionname": conf.partitions, "nodeset": conf.node_sets}
    defaults: dict[str, Record] = {}
    for line in _statements([path], conf, read):
        record = _record(line)
        kind = next(iter(record.values))
        _check_spelling(record, _USED_KEYS.get(kind, SETTING_NAMES.values()))
        if kind in lists:
            if kind in defaults:
                record.values = defaults[kind].values | record.values
            if record.required(str.upper, kind) == "DEFAULT":
                defaults[kind] = record
            else:
                lists[kind].append(record)
        elif kind not in _UNUSED_LINES:
            _set(conf.settings, record, warnings)
    return conf


def included_by(path: Path, lines: list[Line]) -> set[Path]:
    """The files that its own Include lines name, as far as they can be found."""
    matches = (_INCLUDE.fullmatch(_uncommented(line.text)) for line in lines)
    return {file.resolve() for match in matches if match for file in _find(path.parent, match[1])}


def _check_spelling(record: Record, used: Iterable[str]) -> None:
    """We pass over most keys, so one that we use must not slip by with a typing mistake."""
    spellings = {name.lower(): name for name in used}
    for key, value in record.values.items():
        if key in _LOOK_ALIKES:
            continue
        if key not in spellings and (near := get_close_matches(key, spellings, 1, 0.88)):
            raise record.fault(f'unknown key "{value.key}". Did you mean {spellings[near[0]]}?')


def _set(settings: Record, record: Record, warnings: list[str]) -> None:
    for key, value in record.values.items():
        if key in SETTING_NAMES and (earlier := settings.find(key)) and earlier.text != value.text:
            warnings.append(
                f"{value.line.place}: {value.key} was already set at {earlier.line.place}. "
                "The later value is used, as in Slurm."
            )
        settings.values[key] = value


def _record(line: Line) -> Record:
    record, at, text = Record(line), 0, line.text.strip()
    while at < len(text):
        if not (match := _PAIR.match(text, at)):
            raise line.fault(f'"{text[at:].split()[0][:60]}" is not KEY=VALUE.')
        value = match[2] or match[3] or ""
        if (earlier := record.find(match[1])) and earlier.text != value:
            raise line.fault(f"{match[1]} is given twice.")
        record.add(match[1], value, line)
        at = match.end()
    return record


def _statements(
    chain: list[Path], conf: Conf, read: Callable[[Path], list[Line]]
) -> Iterator[Line]:
    """The lines of the last file of a chain of includes, with those that it includes in place."""
    for line in _joined(read(chain[-1])):
        if not (match := _INCLUDE.fullmatch(line.text)):
            yield line
            continue
        name = match[1].replace("%c", conf.settings.text("ClusterName").lower())
        if not (files := _find(chain[0].parent, name) or _find(chain[-1].parent, name)):
            raise line.fault(f"Include: there is no file {name}. Copy it to {chain[0].parent}.")
        for file in files:
            if any(file.samefile(outer) for outer in chain):
                raise line.fault(f"Include: {name} is already being read, so this would loop.")
            conf.included.append(file)
            if len(chain) > _MAX_DEPTH or len(conf.included) > _MAX_INCLUDES:
                raise line.fault(
                    f"Include: the most is {_MAX_INCLUDES:,} files, nested {_MAX_DEPTH} deep."
                )
            yield from _statements([*chain, file], conf, read)


def _find(folder: Path, name: str) -> list[Path]:
    """An export is a copy, so /etc/slurm/a/b.conf is sought in it as a/b.conf and as b.conf too."""
    parts = Path(name).parts[Path(name).is_absolute() :]
    for start in range(len(parts)):
        tail = Path(*parts[start:])
        try:
            found = folder.glob(str(tail)) if "*" in tail.name else [folder / tail]
            if files := sorted(file for file in found if file.is_file()):
                return files
        except (OSError, ValueError):
            return []
    return []


def _joined(lines: list[Line]) -> Iterator[Line]:
    """Without comments, and with each line that ends in a backslash joined to the next."""
    begun: Line | None = None
    for line in lines:
        text = _uncommented(line.text).rstrip()
        whole = begun._replace(text=begun.text + text) if begun else line._replace(text=text)
        begun = whole._replace(text=whole.text[:-1]) if text.endswith("\\") else None
        if not begun and whole.text.strip():
            yield whole
    if begun:
        raise lines[-1].fault("the last line ends in a backslash. The file may be cut short.")


def _uncommented(text: str) -> str:
    return re.split(r"(?<!\\)#", text, maxsplit=1)[0].replace("\\#", "#")
