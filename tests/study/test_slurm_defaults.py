"""A study names the policy and the dispatch that each cluster really ran under."""

from pathlib import Path

import simcluster as sc

SITE = str(Path(__file__).parents[2] / "traces" / "slurm")


def compare(**settings):
    return sc.compare(f"{SITE}/sacct.txt", limit=20, workers=1, **settings)


def differ(results):
    return [warning for warning in results.warnings if "also differ" in warning]


def test_a_site_s_own_policy_and_dispatch_are_the_context():
    results = compare(cluster=SITE, estimator=["requested", "mean"])
    assert results.context == f"{SITE}, multifactor policy, slurm dispatch"
    assert not differ(results)


def test_defaults_that_differ_between_clusters_move_to_the_labels():
    results = compare(cluster=[SITE, "10x8"])
    labels = [it.short_label for it in results.configurations]
    assert labels == [f"multifactor, {SITE}, slurm", "fifo, 10x8, greedy"]
    assert results.context == ""
    assert "differ in policy and dispatch," in differ(results)[0]


def test_a_setting_that_is_given_stays_in_the_context():
    results = compare(cluster=[SITE, "10x8"], policy="mean")
    assert results.context == "mean policy"
    assert "differ in dispatch," in differ(results)[0]
