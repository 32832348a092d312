"""Small Slurm sites for tests."""

from pathlib import Path

import pytest

from simcluster import InputError
from simcluster.cluster.read import read_cluster

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "traces" / "slurm"
SCENARIOS = sorted((ROOT / "tests" / "slurm" / "recordings").glob("B*"))
CONF = """\
ClusterName=lab
AccountingStorageEnforce=limits
NodeName=n[1-4] CPUs=64 RealMemory=512000 Gres=gpu:8
PartitionName=gpu Nodes=ALL Default=YES
"""


def site(folder, conf=CONF, **dumps):
    """A folder with a slurm.conf, and with dumps under names that say nothing of their kind."""
    files = {f"{name}.txt": text for name, text in dumps.items()}
    for name, text in (files | ({"slurm.conf": conf} if conf else {})).items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def read(source):
    warnings = []
    return read_cluster(source, warnings), "\n".join(warnings)


def refusal(source):
    with pytest.raises(InputError) as caught:
        read_cluster(source)
    return str(caught.value)
