"""The public traces, each pinned to a commit and a hash. Only verified files enter the cache."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from simcluster.core.errors import InputError, unknown
from simcluster.files.source import MAX_BYTES, read_content
from simcluster.files.write import atomic

_ALIBABA = ("alibaba/clusterdata", "7a6c496e4f4b6ce6150be8f881cb051bf2abff42")
_RESEARCH_USE = "Alibaba Cluster Trace Program: for research or study use"
GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT = 30  # seconds of silence
_BLOCK = 2**20


@dataclass(frozen=True)
class Publisher:
    repository: str
    commit: str
    licence: str
    citation: str


@dataclass(frozen=True)
class Entry:
    about: str
    publisher: Publisher
    path: str
    blob_sha1: str  # as git computes it
    member: str | None = None  # the file wanted, if `path` is an archive


_PAI = Publisher(
    *_ALIBABA,
    "CC-BY-4.0",
    "Alibaba, MLaaS in the Wild: Workload Analysis and Scheduling in Large-Scale Heterogeneous "
    "GPU Clusters, USENIX NSDI '22",
)
_OPENB = Publisher(
    *_ALIBABA,
    _RESEARCH_USE,
    "Alibaba, Beware of Fragmentation: Scheduling GPU-Sharing Workloads with Fragmentation "
    "Gradient Descent, USENIX ATC '23",
)
_SPOT = Publisher(
    *_ALIBABA,
    _RESEARCH_USE,
    "Alibaba, GFS: A Preemption-aware Scheduling Framework for GPU Clusters with Predictive Spot "
    "Instance Management, ASPLOS '26, DOI 10.1145/3760250.3762231",
)
_HELIOS = Publisher(
    "S-Lab-System-Group/HeliosData",
    "159f0caeec16600b9b6017862952a36aae01c43f",
    "CC-BY-4.0",
    "SenseTime, Characterization and Prediction of Deep Learning Workloads in Large-Scale GPU "
    "Datacenters, SC '21, DOI 10.1145/3458817.3476223",
)
_ACME = Publisher(
    "InternLM/AcmeTrace",
    "6d6ac9cd15f3b01151ac6ba00ecddd9156f0dc73",
    "CC-BY-4.0",
    "Shanghai AI Lab, Characterization of Large Language Model Development in the Datacenter, "
    "USENIX NSDI '24",
)

CATALOG = {
    "pai": Entry(
        "Alibaba PAI, 2020: the jobs of its simulator",
        _PAI,
        "cluster-trace-gpu-v2020/simulator/traces/pai/pai_job_duration_estimate_100K.csv",
        "46ae2491dc951af5b38385baa0a2a9872acb2893",
    ),
    "openb": Entry(
        "Alibaba, 2023: pods that share GPUs",
        _OPENB,
        "cluster-trace-gpu-v2023/csv/openb_pod_list_default.csv",
        "bd82505791c723c5b11486ef457fb338529912c0",
    ),
    "openb-nodes": Entry(
        "The nodes of openb, for --cluster",
        _OPENB,
        "cluster-trace-gpu-v2023/csv/openb_node_list_all_node.csv",
        "86c7043439ef71ceef4ec21c72cde3d331364431",
    ),
    "spot": Entry(
        "Alibaba, 2026: high-priority and spot jobs",
        _SPOT,
        "cluster-trace-v2026-spot-gpu/job_info_df.csv",
        "f2a0dcbc26b5a1a047e49a7efa886e86ec9cde32",
    ),
    "spot-nodes": Entry(
        "The nodes of spot, for --cluster",
        _SPOT,
        "cluster-trace-v2026-spot-gpu/node_info_df.csv",
        "7960d6862f176c53391ead0933972ec768c31fb9",
    ),
    **{
        f"helios-{cluster.lower()}": Entry(
            f"SenseTime Helios, 2020: the {cluster} cluster",
            _HELIOS,
            "data.zip",
            "1a48d5e0fb816fe9bbf1ad7086e7dec90923e5c6",
            f"{cluster}/cluster_log.csv",
        )
        for cluster in ("Earth", "Saturn", "Uranus", "Venus")
    },
    "acme-kalos": Entry(
        "Shanghai AI Lab, 2023: the Kalos cluster",
        _ACME,
        "data/job_trace/trace_kalos.csv",
        "6e6c11a6308e403a2b75f3dec2d9cf48263c1a52",
    ),
    "acme-seren": Entry(
        "Shanghai AI Lab, 2023: the Seren cluster",
        _ACME,
        "data/job_trace/trace_seren.csv",
        "3133535311d36ecc404d4446e129036a1057c6f2",
    ),
}


def find_entry(name: str) -> Entry:
    """The entry of a name."""
    if name not in CATALOG:
        raise unknown("trace", name, CATALOG)
    return CATALOG[name]


def default_cache() -> Path:
    """The user's cache folder for traces."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "simcluster"


def fetch_entry(entry: Entry, cache: Path, server: str) -> Path:
    """The path of a verified copy, downloaded from `server` unless the cache has one."""
    if not server.startswith(("http://", "https://")):
        raise InputError(f'--mirror is "{server}", but must start with https:// or http://.')
    publisher = entry.publisher
    path = cache / entry.blob_sha1[:12] / Path(entry.path).name
    if _blob_sha1(path) != entry.blob_sha1:
        url = f"{server.rstrip('/')}/{publisher.repository}/{publisher.commit}/{entry.path}"
        remedy = f"Try again, or download it elsewhere and save it as {path}."
        with atomic(path) as partial:
            with partial.open("wb") as file:
                file.writelines(_download(url, remedy))
            if (found := _blob_sha1(partial)) != entry.blob_sha1:
                raise InputError(
                    f"{url} is not the published file: its hash is {found}, not {entry.blob_sha1}. "
                    f"A proxy may have changed it, so it was not kept. {remedy}"
                )
    if entry.member is None:
        return path
    with atomic(path.parent / entry.member) as partial:
        partial.write_bytes(read_content(path / entry.member).data)
    return path.parent / entry.member


def _download(url: str, remedy: str) -> Iterator[bytes]:
    size = 0
    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            while block := response.read(_BLOCK):
                size += len(block)
                if size > MAX_BYTES:
                    raise HTTPException("it is far larger than the published file")
                yield block
            if response.length:
                raise HTTPException(f"it was cut off, {response.length:,} bytes before its end")
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", None) or error
        raise InputError(f"cannot download {url}: {cause}. {remedy}") from None


def _blob_sha1(path: Path) -> str | None:
    """A file's hash as git computes it, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            start = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
            return hashlib.file_digest(file, lambda: start).hexdigest()
    except OSError:
        return None
