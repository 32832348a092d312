"""Which of Slurm's files a folder holds. Each is known by its content."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path

from simcluster.cluster.slurm.conf import Conf, included_by, read_conf
from simcluster.cluster.slurm.config import SETTING_NAMES
from simcluster.cluster.slurm.headers import check_header
from simcluster.cluster.slurm.records import Line, Record, columns_of, table_records
from simcluster.core.errors import InputError
from simcluster.files.source import decode, read_content


class Kind(StrEnum):
    CONF = "slurm.conf"
    CONFIG = "scontrol show config"
    NODES = "scontrol show nodes"
    PARTITIONS = "scontrol show partition"
    SINFO = "sinfo"
    ASSOCIATIONS = "sacctmgr show assoc"
    QOS = "sacctmgr show qos"
    EVENTS = "sacctmgr show event"
    RESERVATIONS = "sacctmgr show reservation"
    SHARES = "sshare"


_HEAD_BYTES = 2**16  # a trace or a log beside the dumps may be huge
# What a terminal shows before a tool's output: the command, and the date of `sinfo -l`.
_PREAMBLE = re.compile(
    r"(?:.*[$#%>]\s*)?(?:sudo )?(?:scontrol|sinfo|sacctmgr|sshare)(?: [^:]*(?:%.*)?)?"
    r"|\w{3} \w{3} +\d+ [\d:]{8} \d{4}|CLUSTER: \S+"
)
_NAMED_AS_SLURM = re.compile(
    r"slurm\.conf|(?:sinfo|scontrol.*(?:config|nodes?|partitions?)"
    r"|sacctmgr.*(?:assoc|associations?|qos|events?|reservations?))(?:\.txt|\.out)?(?:\.gz)?"
)
_CONF_KEYS = {*SETTING_NAMES, "clustername", "slurmctldhost", "controlmachine", "partitionname"}
# A table is the first kind of which it has a column from each set.
_TABLES: dict[Kind, tuple[set[str], ...]] = {
    Kind.SHARES: ({"account"}, {"user"}, {"rawshares"}),
    Kind.ASSOCIATIONS: ({"account"}, {"share", "shares", "fairshare"}),
    Kind.QOS: ({"name"}, {"priority", "usagefactor", "preempt", "grptres", "maxtrespu"}),
    Kind.RESERVATIONS: ({"name"}, {"timestart", "start"}, {"tres", "nodename", "nodes", "flags"}),
    Kind.EVENTS: ({"nodename"}, {"timestart", "start"}),
    Kind.SINFO: ({"nodelist", "hostnames"}, {"partition", "gres"}),
}
# Columns of sacct and squeue, and of `sacctmgr show user` and `account`, which look much alike.
_OTHER_TABLES = {"jobid", "jobidraw", "job_id", "admin", "descr"}


@dataclass
class SiteFiles:
    place: Path
    conf: Conf | None = None
    dumps: dict[Kind, list[Line]] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)  # each file's name, and what it is

    def rows(self, kind: Kind) -> list[Record]:
        return list(table_records(self.dumps[kind])) if kind in self.dumps else []


def find_files(place: Path, warnings: list[str]) -> SiteFiles | None:
    """Slurm's files in a folder, or the one that `place` is. None for a file of another kind."""
    found: dict[Kind, list[Path]] = {}
    for path in _listing(place):
        if kind := _kind_of(head := _head(path)):
            found.setdefault(kind, []).append(path)
        elif _NAMED_AS_SLURM.fullmatch(path.name.lower()) and not _may_be_node_list(path, place):
            raise _unrecognised(path)
        elif path != place and not path.stat().st_size:
            warnings.append(f"{path} is empty. If an export made it, run that again.")
        else:
            _check_not_altered(head)
    if not found and place.is_file():
        return None

    site = SiteFiles(place)
    for kind, paths in found.items():
        path = _main_conf(paths) if kind is Kind.CONF else _only(kind, paths)
        site.used[str(path)] = kind.value
        if kind is Kind.CONF:
            site.conf = read_conf(path, partial(_lines, warnings=warnings), warnings)
            site.used |= {str(file): "included by slurm.conf" for file in site.conf.included}
            read = {file.resolve() for file in (path, *site.conf.included)}
            warnings += [
                f"{other} was not read, since {path.name} does not include it."
                for other in paths
                if other.resolve() not in read
            ]
        else:
            site.dumps[kind] = _output(_lines(path, warnings))
            _check_parsable(kind, site.dumps[kind][0])
            if kind.startswith("sacctmgr"):
                check_header(site.dumps[kind][0], warnings)
    return site


def _listing(place: Path) -> list[Path]:
    try:
        paths = sorted(place.iterdir()) if place.is_dir() else [place]
    except OSError as error:
        raise InputError(f"cannot read {place}: {error.strerror}.") from None
    hidden = re.compile(r"\..*|.*~|.*\.toml")
    return [it for it in paths if it == place or (it.is_file() and not hidden.fullmatch(it.name))]


def _lines(path: Path, warnings: list[str]) -> list[Line]:
    """Those that are not blank."""
    if not path.stat().st_size:
        return []
    content = read_content(path)
    warnings += content.warnings
    text = content.data.decode(errors="replace")
    lines = _numbered(path, text)
    if coloured := next((line for line in lines if "\x1b" in line.text), None):
        raise coloured.fault("it has a terminal's colour codes. Export it straight to a file.")
    if lines and not text.endswith(("\n", "\r", " ", "|")):
        warnings.append(
            f"{lines[-1].place}: the file ends with no line break. Check that it is not cut short."
        )
    return lines


def _numbered(path: Path, text: str) -> list[Line]:
    lines = enumerate(re.split(r"\r*\n|\r", text), 1)
    return [Line(str(path), number, line) for number, line in lines if line.strip()]


def _head(path: Path) -> list[Line]:
    """Enough to know a file by, even a damaged one, which is then refused and not passed over."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    with suppress(InputError):
        if len(head) < _HEAD_BYTES or _NAMED_AS_SLURM.fullmatch(path.name.lower()):
            return _numbered(path, read_content(path).data.decode(errors="replace"))
        return _numbered(path, decode(str(path), head, []).removeprefix("```"))
    return _numbered(path, head.decode(errors="replace"))


def _output(lines: list[Line]) -> list[Line]:
    """What a tool printed, without what people put above it."""
    for at, line in enumerate(lines):
        text = line.text.strip()
        if not (text.startswith("#") or _PREAMBLE.fullmatch(text[:500])):
            return lines[at:]
    return []


def _kind_of(lines: list[Line]) -> Kind | None:
    if not (lines := _output(lines)):
        return None
    if re.match(r"(?:sacctmgr|scontrol|sinfo): error|slurm_load_\w+ error", lines[0].text):
        raise lines[0].fault(f'the export failed with "{lines[0].text[:80]}". Run it again.')
    first, text = lines[0].text.strip(), "\n".join(line.text for line in lines)
    if first.startswith("Configuration data as of") or re.search(r"(?m)^SLURM_VERSION +=", text):
        return Kind.CONFIG
    if first.startswith("NodeName=") and re.search(r"\sCPU(?:Alloc|Tot)=", text):
        return Kind.NODES
    if first.startswith("PartitionName=") and re.search(
        r"\sTotal(?:CPUs|Nodes)=|[^\\]\n\s+AllowGroups=", text
    ):
        return Kind.PARTITIONS
    if re.match(r"(?i)\w+\s*=|include\s", first):
        return Kind.CONF if any(_is_conf_line(line.text) for line in lines) else None
    return None if "," in first else _table_kind(columns_of(first))


def _table_kind(header: list[str]) -> Kind | None:
    columns = {name.lower() for name in header}
    if columns & _OTHER_TABLES:
        return None
    return next((kind for kind, sets in _TABLES.items() if all(columns & it for it in sets)), None)


def _check_not_altered(head: list[Line]) -> None:
    """To leave alone a dump that has a title, or has been through a spreadsheet, would lose it."""
    for line in head[:5]:
        cells = [cell.strip(" \"'") for cell in re.split(r"[,;|\t]", line.text)]
        if all(re.fullmatch(r"[\w :]*", cell) for cell in cells) and (kind := _table_kind(cells)):
            raise line.fault(
                f"this looks like the header of {kind}, but not as Slurm prints it: first in the "
                "file, with | between the names. Export it again, or remove the file."
            )


def _is_conf_line(text: str) -> bool:
    """gres.conf and helpers.conf have NodeName lines too, and slurmdbd.conf has AuthInfo."""
    text = text.partition("#")[0].lower()
    keys = re.findall(r"(\w+)\s*=", text)
    if keys[:1] == ["nodename"]:
        return not {"name", "autodetect", "helper"} & set(keys)
    return bool(set(keys[:1]) & (_CONF_KEYS - {"authinfo"})) or text.split()[:1] == ["include"]


def _may_be_node_list(path: Path, place: Path) -> bool:
    """Someone may have made one from sinfo's output, and kept the name."""
    return path == place and path.name.lower().startswith("sinfo")


def _unrecognised(path: Path) -> InputError:
    if not (lines := _output(_lines(path, []))):
        return InputError(f"{path} is empty. Export it again, or remove it.")
    return lines[0].fault(
        f'"{lines[0].text.strip()[:60]}" is not how the file that Slurm gives under this name '
        "begins. Export it again, with its header, or remove it."
    )


def _check_parsable(kind: Kind, header: Line) -> None:
    if kind.startswith(("sacctmgr", "sshare")) and "|" not in header.text:
        raise header.fault(f"this is {kind} without | between its fields. Export it again with -P.")


def _only(kind: Kind, paths: list[Path]) -> Path:
    first = [line.text for line in _lines(paths[0], [])] if len(paths) > 1 else []
    for other in paths[1:]:
        if [line.text for line in _lines(other, [])] != first:
            raise InputError(f"{paths[0]} and {other} are both {kind}, and differ. Keep one.")
    return paths[0]


def _main_conf(paths: list[Path]) -> Path:
    """The one named slurm.conf, or else the one that no other includes."""
    if "slurm.conf" in (path.name for path in paths):
        return next(path for path in paths if path.name == "slurm.conf")
    included = {file for path in paths for file in included_by(path, _lines(path, []))}
    outer = [path for path in paths if path.resolve() not in included]
    return _only(Kind.CONF, outer or paths[:1])
