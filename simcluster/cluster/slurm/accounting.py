"""What Slurm's database says of a site: its QOS, and its tree of accounts and users."""

from collections.abc import Mapping, Sequence
from typing import Literal

from simcluster.cluster.fields import Amount, Caps, Count, Name, Names, PreemptMode, SpecTable
from simcluster.core.errors import InputError, unknown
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


def check_tree(accounts: Sequence[Account], users: Sequence[User]) -> None:
    """Every account and user hangs from root."""
    parents = {"root": "root"} | {account.name: account.parent for account in accounts}
    for number, user in enumerate(users, 1):
        if user.account not in parents:
            raise InputError(f"users #{number}: {unknown('account', user.account, parents)}")
    for number, account in enumerate(accounts, 1):
        if cause := why_not_under_root(account.name, parents):
            raise InputError(f"accounts #{number}: {cause}")


def why_not_under_root(account: str, parents: Mapping[str, str]) -> str | None:
    above, seen = account, set()
    while above != "root":
        if above not in parents:
            return f"{account} is under the account {above}, which is not listed."
        if above in seen:
            return f"the parents of {account} form a loop, and never reach root."
        seen.add(above)
        above = parents[above]
    return None
