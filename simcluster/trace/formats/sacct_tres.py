"""Slurm's spellings of resources."""

import math
import re
from typing import NamedTuple

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?)([KMGTP]?)", re.ASCII)
_GRES = re.compile(r"(?:gres[/:])?gpu(?::([^:=]+?))??(?:[:=](\d{1,9}))?", re.ASCII)
_MIG = re.compile(r"\dg\.\d+gb|\bmig\b", re.IGNORECASE)
_GPU_PLUGIN_ID = 7696487  # which some versions print in AllocGRES in place of "gpu"
_PER_CPU = 2**31  # some versions print this flag as a part of ReqMem's megabytes


class Tres(NamedTuple):
    """What one cell lists. An amount that it does not list is NaN."""

    gpus: float = math.nan
    cpus: float = math.nan
    mem_gb: float = math.nan
    nodes: float = math.nan
    gpu_type: str = ""
    sliced: bool = False  # its GPUs are MIG slices or shards
    mps: bool = False  # it has a share of a GPU through the Multi-Process Service
    malformed: bool = False


def count(text: str) -> float:
    """A count, which sacct shortens to 2K for 2,048. NaN if it is none."""
    match = _AMOUNT.fullmatch(text)
    return float(match[1]) * 1024.0 ** " KMGTP".index(match[2] or " ") if match else math.nan


def gigabytes(text: str) -> float:
    """An amount of memory, in megabytes unless it has a suffix. NaN if it is none."""
    return count(text if text[-1:].isalpha() else f"{text}M") / 2**30


def parse_tres(text: str) -> Tres:
    """`cpu=8,mem=64G,node=1,gres/gpu=2,gres/gpu:a100=2`, which is two GPUs."""
    entries = [it.strip().partition("=") for it in text.split(",") if it.strip()]
    listed = {name.lower(): value for name, _, value in entries}
    typed = {
        name.partition(":")[2]: count(value)
        for name, _, value in entries
        if name.lower().startswith("gres/gpu:")
    }
    amounts: dict[str, float] = {
        it: count(listed[it]) for it in ("gres/gpu", "cpu", "node") if it in listed
    }
    if "mem" in listed:
        amounts["mem"] = gigabytes(listed["mem"])
    if not all(listed.values()) or math.isnan(sum([*amounts.values(), *typed.values()])):
        return Tres(malformed=True)
    return Tres(
        amounts.get("gres/gpu", sum(typed.values()) if typed else math.nan),
        cpus=amounts.get("cpu", math.nan),
        mem_gb=amounts.get("mem", math.nan),
        nodes=amounts.get("node", math.nan),
        gpu_type="|".join(typed),
        sliced=any(map(_MIG.search, typed)) or any(it.startswith("gres/shard") for it in listed),
        mps=any(name.startswith("gres/mps") for name in listed),
    )


def parse_gres(text: str) -> Tres:
    """The old `gpu`, `gpu:2` or `gpu:a100:2` of ReqGRES and AllocGRES."""
    text = re.sub(r"\([^()]*\)", "", text)  # the devices, as in gpu:2(IDX:0,1)
    text = re.sub(rf"(^|,){_GPU_PLUGIN_ID}:", r"\1gpu:", text)
    entries = [it.strip().removeprefix("PER_NODE:") for it in text.split(",")]
    found = [
        _GRES.fullmatch(entry) for entry in entries if re.search(r"(?:^|[/:])gpu(?:$|[:=])", entry)
    ]
    gpus = [it for it in found if it]
    if len(gpus) < len(found):
        return Tres(malformed=True)
    types = [it[1] for it in gpus if it[1]]
    return Tres(
        sum(int(it[2] or 1) for it in gpus) if gpus else math.nan,
        gpu_type="|".join(types),
        sliced=any(map(_MIG.search, types)) or any(entry.startswith("shard") for entry in entries),
        mps=any(re.match(r"(?:gres[/:])?mps\b", entry) for entry in entries),
    )


def parse_req_mem(text: str) -> tuple[float, str]:
    """Gigabytes, and whether they are per CPU (`c`), per node (`n`) or in all (empty)."""
    per = text[-1:] if text[-1:] in ("c", "n") else ""
    amount = gigabytes(text.removesuffix(per))
    if amount * 1024 >= _PER_CPU:
        amount, per = amount - _PER_CPU / 1024, "c"
    return (amount if amount < 2**20 else math.nan), per
