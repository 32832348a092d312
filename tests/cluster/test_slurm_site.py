"""Reading a site's own Slurm files."""

import gzip
import re
import shutil
from datetime import UTC, datetime

import pytest

from simcluster import InputError
from simcluster.cluster.fields import Caps
from tests.cluster.sites import CONF, RECORDED, read, refusal, site

ASSOC = "Cluster|Account|User|Share|GrpTRES|MaxJobs\n"
QOS = "Name|Priority|Preempt|PreemptMode|Flags|UsageFactor|GrpTRES|MaxTRESPU|MaxWall|MaxSubmitPU\n"
EVENTS = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n"
RESERVATIONS = "Cluster|Name|TimeStart|TimeEnd|NodeName|Flags|TRES\n"
SINFO = "NODELIST|PARTITION|CPUS|MEMORY|GRES\n"
ONE, TWO, THREE = (f"2025-03-0{day}T00:00:00" for day in (1, 2, 3))
DUMPS = sorted(path.name for path in RECORDED.glob("s*") if path.name != "sacct.txt")


@pytest.fixture
def recorded(tmp_path):
    return shutil.copytree(RECORDED, tmp_path / "site")


def hardware(cluster):
    return {name: (it.gpus, it.type, it.cpus, it.mem_gb, it.vc) for name, it in cluster.each_node}


def test_the_recorded_site_is_read_with_no_warning():
    cluster, warnings = read(RECORDED)
    assert hardware(cluster) == {f"n{n}": (8, None, 64, 500, ("gpu",)) for n in range(1, 9)}
    assert [(it.name, it.default, it.max_time) for it in cluster.partitions] == [
        ("gpu", True, 86400)
    ]
    assert {it.name: it.shares for it in cluster.accounts} == {
        "root": 1,
        "a1": 50,
        "a2": 30,
        "a3": 20,
    }
    assert (cluster.slurm_config.version, cluster.outages, warnings) == ((22, 5, 8), (), "")


def test_slurm_conf_and_the_live_dumps_agree_in_every_recording(data, tmp_path):
    for folder in (data / "slurm").glob("*/"):
        live = shutil.copytree(folder, tmp_path / folder.name, ignore=lambda *_: ["slurm.conf"])
        one, other = read(live)[0], read(folder / "slurm.conf")[0]
        assert (hardware(one), one.partitions) == (hardware(other), other.partitions)
        assert vars(one.slurm_config) | {"version": 0} == vars(other.slurm_config) | {"version": 0}


def test_slurm_conf_has_defaults_ranges_node_sets_and_continued_lines(tmp_path):
    cluster, warnings = read(
        site(
            tmp_path,
            """# a site
            nodename=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=2048
            NodeName=g10 Gres=gpu:a100:4,nic:2 Features="ib,big" Weight=5 # the new one
            NodeName=DEFAULT RealMemory=4096 MemSpecLimit=1024
            NodeName=g[8-9] Gres=gpu:v100:no_consume:2 \\
                CoreSpecCount=1
            NodeName=g11 State=FUTURE
            NodeName=login
            NodeSet=fast Feature=ib
            PartitionName=DEFAULT MaxTime=2-0
            PartitionName=a Nodes=g[8-11] Default=YES TRESBillingWeights="Mem=0.5,GRES/gpu:a100=9"
            PartitionName=b Nodes=fast MaxTime=INFINITE PriorityTier=0 PreemptMode=CANCEL
            SchedulerType = sched/builtin
            """,
        )
    )
    assert list(hardware(cluster).items()) == [
        ("g8", (2, "v100", 30, 3, ("a",))),
        ("g9", (2, "v100", 30, 3, ("a",))),
        ("g10", (4, "a100", 32, 2, ("a", "b"))),
    ]
    assert (cluster.nodes[1].features, cluster.nodes[1].weight) == (("ib", "big"), 5)
    first, second = cluster.partitions
    assert (first.max_time, first.billing.mem_gb, first.billing.gpu_types) == (
        172800,
        512,
        {"a100": 9},
    )
    assert (second.max_time, second.priority_tier, second.preempt_mode) == (None, 0, "cancel")
    assert not cluster.slurm_config.backfill
    assert warnings == "Nodes that are in no partition are left out: login."


def test_an_included_file_is_found_beside_the_copy(tmp_path):
    (tmp_path / "lab.conf").write_text("NodeName=n1 Gres=gpu:2\nPartitionName=p Nodes=n1\n")
    (tmp_path / "gres.conf").write_text("NodeName=n1 Name=gpu File=/dev/nvidia[0-1]\n")
    cluster, warnings = read(site(tmp_path, "ClusterName=lab\ninclude /etc/slurm/%c.conf\n"))
    assert (cluster.total_gpus, warnings) == (2, "")


def test_include_cannot_loop_or_multiply(tmp_path):
    site(tmp_path, CONF + "Include a.txt\n", a="\nInclude slurm.conf\n")
    assert "a.txt, line 2: Include: slurm.conf is already being read" in refusal(tmp_path)
    doubling = {f"f{n}": f"Include f{n + 1}.txt\n" * 2 for n in range(15)}
    site(tmp_path, CONF + "Include f0.txt\n", a="", f15="", **doubling)
    assert "the most is 1,000 files" in refusal(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        SINFO + "g2|a*|8|2048|gpu:a100:4(S:0,1)\ng1|a*|8|2048|gpu:a100:4(S:0,1)\n",
        "$ sinfo -o '%N %P %c %m %G'\n"
        "NODELIST PARTITION CPUS MEMORY GRES\ng[1-2] a* 8 2048 gpu:a100:4",
        "".join(
            f"NodeName=g{n} CPUTot=8 Gres=gpu:a100:4 RealMemory=2048 Partitions=a Reason=Gres=0\n"
            for n in (1, 2)
        ),
    ],
)
def test_a_bare_node_dump_gives_nodes_and_partitions_but_no_scheduler(tmp_path, text):
    cluster, _ = read(site(tmp_path, None, x=text) / "x.txt")
    assert list(hardware(cluster).items()) == [(g, (4, "a100", 8, 2, ("a",))) for g in ("g1", "g2")]
    assert ([it.name for it in cluster.partitions], cluster.slurm) == (["a"], None)


def test_live_output_comes_before_slurm_conf_and_says_so(recorded):
    conf = recorded / "slurm.conf"
    text = conf.read_text().replace("gpu:8", "gpu:4").replace("MaxTime=1-", "MaxTime=2-")
    text = text.replace("Nodes=ALL", "Nodes=n1")
    conf.write_text(re.sub(r"WeightAge=\d+", "WeightAge=7", text) + "NodeName=n9\n")
    cluster, warnings = read(recorded)
    assert cluster == read(RECORDED)[0]
    for part in ("PriorityWeightAge is 7", "differ in Gres", "max_time, nodes", "left out: n9"):
        assert part in warnings


@pytest.mark.parametrize(
    "dumps",
    [
        {"x": "Account|User|Share|Par Name\nroot||1|\nb||1|a\na||1|root\nc||1|root\n"},
        {"x": "Account|User|Share|\nroot||1|\n a||1|\n  a|u|1|\n  b||1|\n c||1|\n"},
        {
            "x": "Account|User|Share\nroot||1\na||1\nb||1\nc||1\n",
            "y": "Account|User|RawShares\nroot||\n a||1\n  b||1\n c||1\n",
        },
    ],
)
def test_accounts_nest_by_their_parent_column_or_by_indentation(tmp_path, dumps):
    cluster, warnings = read(site(tmp_path, **dumps))
    parents = {it.name: it.parent for it in cluster.accounts}
    assert (parents, warnings) == ({"root": "root", "a": "root", "b": "a", "c": "root"}, "")


def test_only_the_clusters_own_associations_are_read(tmp_path):
    rows = "lab|a||5|gres/gpu=8,mem=1T|\nlab|a|u|parent||2\nlab|b||0||\nother|a||9||\n"
    cluster, warnings = read(site(tmp_path, x=ASSOC + rows))
    assert [(it.name, it.shares) for it in cluster.accounts] == [("a", 5), ("b", 0)]
    assert cluster.accounts[0].group_limit == Caps(gpus=8, mem_gb=1024)
    assert (cluster.users[0].shares, cluster.users[0].user_limit) == ("parent", Caps(jobs=2))
    assert "they are put under root" in warnings


def test_limits_hold_only_where_slurm_enforces_them(tmp_path):
    rows = "low|0||cancel||0.5||||\nhigh|9|low|cluster|OverPartQOS|1|cpu=2K|node=2|1:00:00|5\n"
    cluster, warnings = read(site(tmp_path, x=QOS + rows))
    low, high = cluster.qos
    assert (low.preempt_mode, low.usage_factor, high.preempt_mode) == ("cancel", 0.5, None)
    assert (high.priority, high.preempt, high.over_partition_qos) == (9, ("low",), True)
    assert (high.group_limit, high.user_limit, high.max_time) == (
        Caps(cpus=2048),
        Caps(nodes=2),
        3600,
    )
    assert "MaxSubmitPU (QOS high) is not modelled" in warnings

    cluster, warnings = read(site(tmp_path, CONF.replace("=limits", "=associations,qos")))
    assert (cluster.qos[1].group_limit, cluster.qos[1].max_time) == (None, None)
    assert "The limits of high are left out" in warnings


def test_events_become_outages(tmp_path):
    rows = [
        f"|{ONE}|Unknown||Cluster Registered TRES|",
        f"n1|{ONE}|{TWO}|UNK|cold-start|root",
        f"n1|{ONE}|{TWO}|IDLE~|Powered down|root",
        f"n1|{ONE}|{TWO}|DRAIN*|fan | psu|root",
        f"n2|{ONE}|{TWO}|DRAIN|fan|root",
        f"n3|{ONE}|{ONE}|DOWN*|x|root",
        "n4|1740787200|Unknown|DOWN|x|root",
        f"old|{ONE}|{TWO}|DOWN|x|root",
    ]
    cluster, warnings = read(site(tmp_path, x=EVENTS + "".join(f"lab|{row}\n" for row in rows)))
    assert [(it.node, it.start, it.end, it.drain) for it in cluster.outages] == [
        ("n[1-2]", datetime(2025, 2, 28, 23, 59), datetime(2025, 3, 2), True),
        ("n3", datetime(2025, 3, 1), datetime(2025, 3, 1, 0, 0, 1), False),
        ("n4", datetime(2025, 3, 1, tzinfo=UTC), datetime(2100, 12, 31, tzinfo=UTC), False),
    ]
    assert warnings.endswith("are left out: old.")


def test_reservations_hold_nodes_and_maintenance_is_a_window(tmp_path):
    rows = [
        f"class|{ONE}|{TWO}|n[1-2]|SPEC_NODES|cpu=128",
        f"class|{TWO}|{THREE}|n[1-2]|SPEC_NODES|cpu=128",
        f"work|{ONE}|{TWO}|n[1-4]|MAINT,IGNORE_JOBS|cpu=256",
        f"lost|{ONE}|{TWO}|||cpu=64",
    ]
    text = RESERVATIONS + "".join(f"lab|{row}\n" for row in rows)
    cluster, warnings = read(site(tmp_path, x=text))
    (held,), (window,) = cluster.reservations, cluster.outages
    assert (held.name, held.nodes, held.start.day, held.end.day) == ("class", ("n1", "n2"), 1, 3)
    assert (window.node, window.announced) == ("n[1-4]", True)
    assert "line 5: the reservation lost is left out" in warnings


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("NodeName=x[1-99999999999999]", "the most is 100,000"),
        ("NodeName=x[1-999]y[1-999]z[1-999]", "the most is 100,000"),
        ("NodeName=x[1-99999]", "this makes 100,003 nodes"),
        ("NodeName=x[1-", "check its brackets"),
        ("NodeName=n2", "n2 is also described at"),
        ("NodeName=x CPUs=many", 'CPUs: "many" is not a whole number'),
        ("NodeName=x Gres=gpu:", "is not like gpu:8"),
        ("NodeName=x Gres=gpu:a100", "is not like gpu:8"),
        ("NodeName=x Gres=gpu:9999", "the most is 4,096"),
        ("NodeName=x Gres=gpu:1 Gres=gpu:2", "Gres is given twice"),
        ("NodeName=x Gress=gpu:1", "Did you mean Gres?"),
        ("NodeName=x RealMem", '"RealMem" is not KEY=VALUE'),
        ("NodeName=x \\", "ends in a backslash"),
        ("PartitionName=b Nodes=n[4-5]", "has the node n5"),
        ("PartitionName=gpu Nodes=n1", "gpu is also described at"),
        ("PartitionName=b Nodes=n1 MaxTime=2d", "is not a time"),
        ("PartitionName=b Nodes=n1 MaxTimes=2", "Did you mean MaxTime?"),
        ("PriorityWeightAge=1e3", "is not a whole number"),
        ("PriorityWieghtAge=1", "Did you mean PriorityWeightAge?"),
        ("Include nowhere.conf", "there is no file nowhere.conf"),
    ],
)
def test_a_fault_in_slurm_conf_names_its_line(tmp_path, more, cause):
    message = refusal(site(tmp_path, f"{CONF}{more}\n"))
    assert message.startswith(f"{tmp_path / 'slurm.conf'}, line 5: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (SINFO + "n1|gpu|64|512000|gpu:8\nn1|b|64|512000|gpu:4\n", 3, "described otherwise"),
        (SINFO + "n[1-4]|gpu|32+|512000|gpu:8\n", 2, "nodes that differ"),
        (SINFO + "n1|gpu|64", 2, "3 of the header's 5 fields"),
        (ASSOC + "lab|a||1||\nlab|a||2||\n", 3, "also on line 2"),
        (ASSOC + "lab|a|u|1||\n", 2, "no row of its own"),
        (ASSOC + "lab|a||-1||\n", 2, "not a whole number"),
        (ASSOC + "other|a||1||\n", 2, "ClusterName is lab"),
        (ASSOC, 1, "no row follows"),
        (ASSOC + "lab|root.||1||\nlab|root|root|1||\n", 3, "no row of its own"),
        (ASSOC * 20 + "lab|\x1b[32ma\x1b[0m||1||\n", 21, "colour codes"),
        ("Account|Share\na|1\n", 2, "no User column"),
        ("sacctmgr: error: no connection\n", 1, "the export failed"),
        (ASSOC.replace("|", ";") + "lab;a;;1;;\n", 1, "not as Slurm prints it"),
        ("Our accounts\n" + ASSOC + "lab|a||1||\n", 2, "not as Slurm prints it"),
        ("Account|User|Share|ParentName\na||1|b\nb||1|a\n", 2, "form a loop"),
        ("Account User Share\n------- ---- -----\n", 1, "with -P"),
        (QOS + "high|9|low|||||||\n", 2, "the QOS low, which is missing"),
        (QOS + "high|9|||||gres/gpu|||\n", 2, "not a resource and an amount"),
        (QOS + "high|9|||||node=1.5|||\n", 2, "whole number"),
        (EVENTS + f"lab|n1|{TWO}|{ONE}|DOWN||\n", 2, "before it starts"),
        (EVENTS + "lab|n1|03/01/25|Unknown|DOWN||\n", 2, "is not a date"),
        ("NodeName=n1 CPUTot=8 RealMemory=9\n Gres=gpu:8\n CfgTRES=gres/gpu=4\n", 3, "Gres has 8"),
    ],
)
def test_a_fault_in_a_dump_names_its_line(tmp_path, text, line, cause):
    message = refusal(site(tmp_path, x=text))
    assert message.startswith(f"{tmp_path / 'x.txt'}, line {line}: ")
    assert cause in message


def test_two_dumps_of_one_kind_must_be_the_same(recorded):
    shutil.copy(recorded / "sacctmgr_qos.txt", recorded / "copy")
    assert read(recorded) == read(RECORDED)
    (recorded / "copy").write_text(QOS + "normal|5||||||||\n")
    assert "are both sacctmgr show qos, and differ" in refusal(recorded)


@pytest.mark.parametrize("name", DUMPS)
def test_a_cut_dump_is_refused_with_its_place_or_changes_nothing(recorded, name):
    whole, text = read(recorded)[0], (recorded / name).read_text()
    for length in range(0, len(text), len(text) // 12 + 1):
        (recorded / name).write_text(text[:length])
        try:
            outcome = read(recorded)[0]
        except InputError as error:
            outcome = str(error)
        assert outcome == whole or (name in outcome and (", line " in outcome or not length))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"\n\n{text.rstrip()}".encode(),
    ],
)
def test_dumps_as_people_save_them_give_the_same_site(tmp_path, save):
    for number, name in enumerate(DUMPS):
        (tmp_path / str(number)).write_bytes(save((RECORDED / name).read_text()))
    assert read(tmp_path)[0] == read(RECORDED)[0]


def test_a_cut_that_leaves_a_sound_file_gets_a_warning(tmp_path):
    warnings = read(site(tmp_path, CONF[: CONF.index("000 Gres")]))[1]
    assert "slurm.conf, line 3: the file ends with no line break" in warnings
    assert "has no partition" in warnings
    assert "x.txt is empty" in read(site(tmp_path, x=""))[1]


def test_every_key_that_slurm_shows_may_stand_in_slurm_conf(data, tmp_path):
    shown = (data / "slurm" / "C1_fairtree_v24" / "scontrol_show_config.txt").read_text()
    keys = [*re.findall(r"(?m)^(\w+) +=", shown), "SchedulerPort", "AccountingStorageLoc"]
    assert read(site(tmp_path, "".join(f"{key}=\n" for key in keys) + CONF))[0].total_gpus == 32


def test_a_dump_that_is_partly_not_text_is_not_passed_over(tmp_path):
    assert "x.txt is not text" in refusal(site(tmp_path, x=ASSOC + "\x01\x02" * 40))


def test_other_files_are_left_alone(recorded):
    others = {
        "users": "User|Def Acct|Admin|Cluster|Account|Share\nu|a|None|lab|a|1\n",
        "reasons": "REASON USER TIMESTAMP NODELIST\nfan root 2025 n1\n",
        "slurmdbd": "AuthInfo=/run/munge\nDbdHost=db\n",
        "script": "#!/bin/sh\nsacctmgr -P show assoc format=Cluster,Account,User,Share > a\n",
    }
    (recorded / "picture").write_bytes(bytes(range(256)))
    assert read(site(recorded, None, **others)) == read(RECORDED)


@pytest.mark.parametrize(
    ("name", "damaged", "cause"),
    [
        ("MaxTRESPU", "MaTRESPU", "if it is MaxTRESPU"),
        ("Priority", "Prior1ty", "if it is Priority"),
        ("GrpTRES", "MaxTRESPU", 'two columns are named "MaxTRESPU"'),
    ],
)
def test_a_damaged_column_name_is_refused(tmp_path, name, damaged, cause):
    message = refusal(site(tmp_path, a=QOS.replace(name, damaged) + "normal|5||||1||cpu=4||\n"))
    assert "a.txt, line 1" in message
    assert cause in message


def test_an_unknown_column_gets_a_warning(tmp_path):
    _, warnings = read(site(tmp_path, a="Name|Priority|Zzz|MaxJobsAccruePU|\nnormal|5|1||\n"))
    assert warnings.endswith('line 1: "Zzz" is no known column of sacctmgr, so it is not used.')
