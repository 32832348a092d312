"""The columns that sacctmgr prints. Any may be left out, so a damaged name must be noticed."""

import re
from difflib import get_close_matches

from simcluster.cluster.slurm.records import Line, columns_of

# Those that give a setting, as they are usually spelt.
_READ = (
    "Account Cluster DefQOS Flags GrpJobs GrpTRES MaxJobs MaxJobsPA MaxJobsPU MaxTRES MaxTRESPA "
    "MaxTRESPU MaxWall Name NodeName ParentName Partition Preempt PreemptMode Priority QOS Reason "
    "Share State TimeEnd TimeStart TRES UsageFactor User"
)
_LIMIT = (
    r"(?:grp|max|min)(?:tres|jobs|submit(?:jobs)?|wall(?:duration)?|cpus?|nodes|mem(?:ory)?|prio)"
    r"(?:accrue|thres(?:h|hold)?|(?:run)?mins)?(?:p[au]|per(?:job|node|user|account))?"
)
_OTHERS = (
    r"(?:par|parent)(?:name|id)|(?:def|default)qos|qos_?(?:level|raw)|shares|fairshare|id|lft|rgt|"
    r"lineage|comment|description|wckeys?|gracetime|preemptexempttime|usagethres(?:hold)?|"
    r"limitfactor|start|end|nodes|(?:cluster)?nodes?(?:names|count|cnt|inx)?|duration|event(?:raw)?|"
    r"stateraw|unusedwall|assocs|associations|(?:cpu|tres)count|timesubmit|extra"
)
_NAMES = {name.lower(): name for name in _READ.split()}
_KNOWN = re.compile("|".join([*_NAMES, _LIMIT, _OTHERS]))
_ALIKE = 0.7


def check_header(header: Line, warnings: list[str]) -> None:
    """Refuse a name that seems to be a damaged one, and warn of any other that is unknown."""
    columns = columns_of(header.text.rstrip().removesuffix("|"))
    keys = [column.lower().replace(" ", "") for column in columns]
    absent = [key for key in _NAMES if key not in keys]
    for column, key in zip(columns, keys, strict=True):
        if keys.count(key) > 1:
            raise header.fault(f'two columns are named "{column[:40]}". Export it again.')
        if _KNOWN.fullmatch(key):
            continue
        cause = f'"{column[:40]}" is no known column of sacctmgr'
        if alike := get_close_matches(key[:40], absent, 1, _ALIKE):
            raise header.fault(f"{cause}. Correct it if it is {_NAMES[alike[0]]}, or leave it out.")
        warnings.append(f"{header.place}: {cause}, so it is not used.")
