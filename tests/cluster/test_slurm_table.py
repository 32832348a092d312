"""The [slurm] table: Slurm's own names and spellings."""

import pytest

from simcluster.cluster.slurm.config import SlurmConfig
from tests.cluster.sites import read, refusal


def cluster_file(folder, text):
    path = folder / "site.toml"
    path.write_text(f"[[nodes]]\ngpus = 8\ncpus = 4\nmem_gb = 9\n{text}\n")
    return path


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        ({"priorityweightAGE": 7}, "weight_age", 7),
        ({"PriorityMaxAge": 90}, "max_age", 5400),
        ({"PriorityMaxAge": "90:01"}, "max_age", 5460),
        ({"PriorityMaxAge": "2:30:00"}, "max_age", 9000),
        ({"PriorityMaxAge": "1-2"}, "max_age", 93600),
        ({"PriorityMaxAge": "1-2:30"}, "max_age", 95400),
        ({"PriorityDecayHalfLife": 0}, "half_life", 0),
        ({"PriorityFavorSmall": True}, "favor_small", True),
        ({"PriorityFlags": "no_fair_tree"}, "priority_flags", {"NO_FAIR_TREE"}),
        ({"PriorityWeightTRES": "Mem=2,GRES/gpu=3"}, "weight_tres", {"mem": 2, "gpu": 3}),
        ({"SchedulerParameters": "bf_window=30"}, "bf_window", 1800),
        ({"SchedulerParameters": "bf_interval=-1"}, "backfill", False),
        ({"SchedulerType": "sched/builtin"}, "backfill", False),
        ({"AuthInfo": "socket=x,cred_expire=10"}, "requeue_delay", 11),
        ({"PreemptMode": "CANCEL"}, "preempt_mode", "cancel"),
        ({"PreemptMode": "SUSPEND,GANG"}, "preempt_mode", "off"),
        ({"KillWait": "45 sec"}, "kill_wait", 45),
        ({"SLURM_VERSION": "23.02.7"}, "multifactor", False),
        ({"SLURM_VERSION": "23.11.0-0rc1"}, "multifactor", True),
        ({}, "version", (24, 11, 0)),
    ],
)
def test_a_setting_means_what_slurms_manual_says(table, field, value):
    assert getattr(SlurmConfig.from_table(table), field) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[slurm]\nPriorityWieghtAge = 1", "Did you mean PriorityWeightAge?"),
        ("[slurm]\nbf_window = 30", 'SchedulerParameters = "bf_window=30"'),
        ("[slurm]\nPriorityWeightAge = -1", 'PriorityWeightAge: "-1" is not a whole number'),
        ("[slurm]\nKillWait = 1\nkillwait = 2", "KillWait is given twice"),
        ("[slurm]\nPriorityMaxAge = '7d'", "is not a time as Slurm writes it"),
        ("[slurm]\nPriorityCalcPeriod = 0", "must be above 0"),
        ("[slurm]\nPriorityType = 'priority/fancy'", "unknown plug-in"),
        ("[slurm]\nPriorityFlags = 'FAIRTREE'", "unknown value"),
        ("[slurm]\nSchedulerParameters = 'bf_windw=3'", "Did you mean bf_window"),
        ("[slurm]\nSchedulerParameters = 'bf_window=1d'", 'bf_window: "1d"'),
        ("[slurm]\nSelectTypeParameters = 'CR_Cor'", "unknown value"),
        ("[slurm]\nPreemptMode = 'CANCEL,REQUEUE'", "more than one way"),
        ("[[accounts]]\nname = 'a'\nparent = 'b'", "a is under the account b"),
        ("[[accounts]]\nname = 'a'\nparent = 'a'", "form a loop"),
        ("[[users]]\nname = 'u'\naccount = 'a'", 'users #1: unknown account "a"'),
        ("[[users]]\nname = 'u'\n" * 2, "used 2 times"),
        ("[[qos]]\nname = 'high'\npreempt = 'lo'", 'unknown QOS "lo"'),
        ("[[partitions]]\nname = 'p'\n" * 2, "used 2 times"),
        ("[[reservations]]\nname = 'r'\nnodes = 'n[0-1]'", 'unknown node "n1"'),
        ("hosts = 'a[1-3]'\ncount = 2", "count is 2, but hosts names 3"),
        ("hosts = 'a1'\n[[nodes]]\ngpus = 1", "nodes #2: give hosts"),
        ("hosts = 'a[1-999999999999]'", "the most is 100,000"),
    ],
)
def test_a_fault_in_a_hand_written_site_is_refused(tmp_path, text, cause):
    assert cause in refusal(cluster_file(tmp_path, text))


@pytest.mark.parametrize(
    "setting",
    [
        "TopologyPlugin=topology/tree",
        "SelectType=select/linear",
        "Licenses=matlab:4",
        "PreemptMode=GANG",
        "PriorityFlags=DEPTH_OBLIVIOUS",
        "PriorityUsageResetPeriod=monthly",
        "PreemptExemptTime=00:10:00",
        "SelectTypeParameters=CR_LLN",
        "SchedulerParameters=bf_busy_nodes",
    ],
)
def test_a_setting_that_is_not_modelled_gets_a_warning(tmp_path, setting):
    key, value = setting.split("=")
    assert f"{setting} is not" in read(cluster_file(tmp_path, f"[slurm]\n{key} = '{value}'"))[1]


@pytest.mark.parametrize(
    ("consumed", "left"),
    [("CR_Core", (4, None)), ("CR_Memory", (None, 9)), ("CR_CPU_Memory", (4, 9))],
)
def test_a_resource_that_is_not_consumed_is_unlimited(tmp_path, consumed, left):
    cluster, _ = read(cluster_file(tmp_path, f"[slurm]\nSelectTypeParameters = '{consumed}'"))
    assert (cluster.nodes[0].cpus, cluster.nodes[0].mem_gb) == left
