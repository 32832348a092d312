"""What Slurm's database says of a site: its QOS, and its tree of accounts and users."""

from typing import Literal

from simcluster.cluster.fields import Amount, Caps, Count, Name, Names, PreemptMode, SpecTable
from simcluster.core.options import Duration


class Limited(SpecTable):
    """The limits that a QOS and an association have in common."""

    group_limit: Caps | None = None  # GrpTRES and GrpJobs
    user_limit: Caps | None = None  # MaxTRESPerUser and MaxJobsPerUser; an association's MaxJobs
    job_limit: Caps | None = None  # MaxTRES
    max_time: Duration | None = None  # MaxWall


class Qos(Limited):
    name: Name
    priority: Count = 0
    usage_factor: Amount = 1
    preempt: Names = ()  # the QOS whose jobs it may preempt
    preempt_mode: PreemptMode | None = None  # by default the cluster's
    over_partition_qos: bool = False
    account_limit: Caps | None = None  # MaxTRESPerAccount and MaxJobsPerAccount


class Association(Limited):
    """A node of the fair-share tree. What it leaves out, but for `group_limit`, is its parent's."""

    name: Name
    shares: Count | Literal["parent"] = 1
    priority: Count | None = None
    default_qos: Name | None = None


class Account(Association):
    parent: Name = "root"  # root's own is not read


class User(Association):
    account: Name = "root"
    partition: Name | None = None
