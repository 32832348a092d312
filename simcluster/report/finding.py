"""What a study found, in plain sentences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simcluster.core.errors import counted
from simcluster.report.format import amount, change, duration, share
from simcluster.report.selection import labels_without_seed, ranked
from simcluster.study.comparison import BETTER, REPEATS_FOR_VERDICT, TOO_CLOSE
from simcluster.study.dropped import MOST_DROPPED
from simcluster.study.metrics import METRICS
from simcluster.study.results import Results, Sizing

Row = Mapping[Any, Any]
Finding = tuple[str, list[str]]


def finding(results: Results) -> Finding:
    """The answer, and what must be said with it."""
    headline, details = _sizes(results.sizing) if results.sizing else _comparison(results)
    if results.failures:
        details.append(f"A replay failed in {counted(len(results.failures), 'configuration')}.")
    return f"{headline}.", details


def _comparison(results: Results) -> Finding:
    labels = {
        configuration.name: configuration.short_label for configuration in results.configurations
    }
    table = ranked(results).assign(label=lambda it: it["name"].map(labels))
    rows: dict[str, Row] = {it["name"]: it for it in table.to_dict("records")}
    rivals = [it for it in rows.values() if it.get("baseline") not in (None, "", it["name"])]
    if not table["measured"].any():
        cause = "counts in the metrics" if table["completed"].any() else "completed"
        return f"No job {cause}, in any configuration", ["See the warnings."]
    if results.axes == ("seed",):
        return _chance(results.metric, table[results.metric])
    if results.baseline is None or not rivals:
        return _alone(next(iter(rows.values())))
    if "seed" in results.axes:
        shared = labels_without_seed(results)
        by_seed = pd.DataFrame(rivals).assign(label=lambda it: it["name"].map(shared))
        return _over_seeds(results.metric, shared[results.baseline], by_seed)
    return _contest(results.metric, rivals, rows[results.baseline])


def _alone(row: Row) -> Finding:
    headline = (
        f"Under “{row['label']}”, {row['completed']:,} of {counted(row['jobs'], 'job')} completed"
    )
    if row["measured"]:
        headline += (
            f", with a mean wait of {duration(row['mean_wait'])} "
            f"and a mean JCT of {duration(row['mean_jct'])}"
        )
    return headline, [f"Utilization was {share(row['utilization'])}."]


def _chance(metric: str, values: pd.Series) -> Finding:
    low, high = (
        amount(METRICS[metric].unit, values.min()),
        amount(METRICS[metric].unit, values.max()),
    )
    seeds = counted(len(values), "seed")
    return f"Over {seeds}, {METRICS[metric].title} runs from {low} to {high}", []


def _over_seeds(metric: str, baseline: str, rivals: pd.DataFrame) -> Finding:
    """The luckiest seed is no finding, so the alternatives are ranked by their means."""
    groups = rivals.groupby("label", sort=False)
    changes = groups[f"{metric}_change"]
    means = pd.DataFrame({"oracle": groups["oracle"].any(), "mean": changes.mean(skipna=False)})
    means = means.sort_values(["oracle", "mean"], ascending=[True, METRICS[metric].sign < 0])
    label, own = means.index[0], groups.get_group(means.index[0])
    effect = _verb(metric, means["mean"].iloc[0])
    details = _field(means["oracle"].tolist())
    if (known := own[f"{metric}_change"].dropna()).size:
        details.append(
            f"By seed, the change is from {change(known.min())} to {change(known.max())}."
        )
    if own["left_out"].any():
        details.append("Some jobs completed in only one of the two.")
    seeds = counted(len(own), "seed")
    return f"Against “{baseline}”, “{label}” {effect}, on average over {seeds}", details


def _contest(metric: str, rivals: list[Row], baseline: Row) -> Finding:
    """An oracle cannot be deployed, so it leads only where there is nothing else."""
    best = next((rival for rival in rivals if not rival["oracle"]), rivals[0])
    headline = f"Against “{baseline['label']}”, {_effect(metric, best, baseline)}"
    if abs(shed := best.get("shed", 0)) > MOST_DROPPED:
        more = "fewer" if shed > 0 else "more"
        headline += f" for the jobs that both complete, but completes {share(abs(shed))} {more}"
    elif best.get("verdict") == TOO_CLOSE:
        headline += ", but that is too close to call"
    details = _field([rival["oracle"] for rival in rivals])
    if best["left_out"]:
        details.append(f"{counted(int(best['left_out']), 'job')} completed in only one of the two.")
    if best["jobs_slower"] > 0:
        details.append(
            f"It slows {share(best['jobs_slower'])} of jobs "
            f"and {share(best['users_slower'])} of users."
        )
    details.append(_sureness(best))
    if rivals[0] is not best:
        details.append(f"Knowing the true runtimes, {_effect(metric, rivals[0], baseline)}.")
    return headline, details


def _field(oracles: list[bool]) -> list[str]:
    """How many alternatives the one in the headline was chosen from."""
    count = oracles.count(False) or len(oracles)
    aside = ", oracles aside" if count < len(oracles) else ""
    return [f"That is the best of {count:,} alternatives{aside}."] if count > 1 else []


def _effect(metric: str, row: Row, baseline: Row) -> str:
    ratio = row[f"{metric}_change"]
    old, new = (
        amount(METRICS[metric].unit, baseline[metric]),
        amount(METRICS[metric].unit, row[metric]),
    )
    if np.isnan(ratio) and baseline[metric] == 0 and row[metric] > 0:
        return f"“{row['label']}” raises {METRICS[metric].title} from nothing to {new}"
    # Where the two completed different jobs, the change is not the ratio of their own figures.
    ends = f", from {old} to {new}" if old != new and ratio and not row["left_out"] else ""
    return f"“{row['label']}” {_verb(metric, ratio)}{ends}"


def _verb(metric: str, ratio: float) -> str:
    title = METRICS[metric].title
    if np.isnan(ratio):
        return f"cannot be compared by {title}"
    if ratio == 0:
        return f"leaves {title} unchanged"
    size = f"{abs(ratio):,.0%}" if ratio > 0.1 or -0.99 < ratio < -0.1 else share(abs(ratio))
    return f"{'cuts' if ratio < 0 else 'raises'} {title} by {size}"


def _sureness(row: Row) -> str:
    if not row.get("repeats", 0) > 0:
        return f"This is one replay: to learn how sure it is, add --repeats {REPEATS_FOR_VERDICT}."
    tally = (
        f"It was better in {row['better']:.0f} and worse in {row['worse']:.0f} "
        f"of {counted(int(row['repeats']), 'repeat')}"
    )
    verdict = row.get("verdict")
    if not verdict:
        return f"{tally}; a verdict needs {REPEATS_FOR_VERDICT}."
    if verdict == TOO_CLOSE:
        return f"{tally}."
    return f"{tally}, so it is reliably {'better' if verdict == BETTER else 'worse'} on this trace."


def _sizes(sizing: Sizing) -> Finding:
    targets, unit = " and ".join(sizing.targets), sizing.unit.removesuffix("s")
    answers = sizing.answers.sort_values("size", kind="stable").to_dict("records")
    met = [answer for answer in answers if answer["name"]]
    if not met:
        return f"No size that was tried meets {targets}", []
    needs = [f"{counted(int(it['size']), unit)} under “{it['series']}”" for it in met]
    headline = f"To meet {targets}, it takes {needs[0]}"
    if len(met) > 1:
        headline += f", {'against' if met[-1]['size'] > met[0]['size'] else 'and'} {needs[-1]}"
    if never := int(max(it["not_done"] for it in met)):
        headline += f", leaving out up to {counted(never, 'job')} that no size completes"
    more = [f"The search began from {counted(sizing.given, unit)}."]
    if (saved := met[-1]["gpus"] - met[0]["gpus"]) > 0:
        more.insert(0, f"That choice is worth {counted(round(saved), 'GPU')}.")
    more += [
        f"No size is enough under “{answer['series']}”." for answer in answers if not answer["name"]
    ]
    if not all(it["steady"] for it in met):
        more.append("Some larger sizes miss the target: see the warnings.")
    return headline, more
