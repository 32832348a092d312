"""A resized cluster differs from the given one in its size alone."""

import pytest

from simcluster import InputError
from simcluster.cluster.spec import ClusterSpec
from tests.engine.helpers import nodes, outage

TWO_GROUPS = ClusterSpec.of(
    {
        "nodes": [nodes(2, 8, name="a"), nodes(3, 4, name="b")],
        "outages": [outage("n1", 0, 9), outage("n3", 0, 9), {"start": 0, "end": 9}],
        "capacity": [{"at": 5, "gpus": 20}],
    }
)


def test_outages_stay_with_their_machines():
    assert [it.node for it in TWO_GROUPS.resized(5, "a").outages] == ["n1", "n6", None]
    assert [it.node for it in TWO_GROUPS.resized(9, "b").outages] == ["n1", "n3", None]
    with pytest.raises(InputError, match="n1 would be gone"):
        TWO_GROUPS.resized(1, "a")


def test_a_pattern_lends_out_as_many_gpus_at_every_size():
    larger = TWO_GROUPS.resized(5, "a")
    assert (larger.total_gpus, larger.capacity[0].gpus) == (52, 52 - 8)
    pool = ClusterSpec.of({"pool": {"gpus": 10}, "capacity": [{"at": 5, "gpus": 6}]})
    assert [pool.resized(it).capacity[0].gpus for it in (3, 30)] == [0, 26]


SITE = ClusterSpec.of(
    {
        "nodes": [nodes(3, 8, vc="all,big", type="a100"), nodes(1, 4, vc="all"), nodes(1, 0)],
        "node_names": ["g08", "g09", "g10", "g11", "cpu"],
        "outages": [
            {"node": "g[09-11]", "start": 0, "end": 9},
            {"node": "g10", "start": 0, "end": 9},
            {"node": "g[08-11]", "start": 0, "end": 9, "announced": True},
        ],
        "reservations": [{"name": "r", "nodes": "g[08,10]"}],
    }
)


@pytest.mark.parametrize("group", ["g09", "big", "a100"])
def test_named_nodes_grow_with_new_names_that_share_the_maintenance(group):
    larger = SITE.resized(5, group)
    assert larger.node_names == ("g08", "g09", "g10", "g12", "g13", "g11", "cpu")
    assert [it.node for it in larger.outages] == ["g[09-11]", "g10", "g[08-13]"]


def test_named_nodes_that_go_take_their_outages_and_reservations_along():
    smaller = SITE.resized(2, "big")
    assert [it.node for it in smaller.outages] == ["g[09,11]", "g[08-09,11]"]
    assert smaller.reservations[0].nodes == ("g08",)


@pytest.mark.parametrize(
    ("group", "cause"), [(None, "several node groups"), ("all", "not all alike")]
)
def test_the_group_to_grow_must_be_clear(group, cause):
    with pytest.raises(InputError, match=cause):
        SITE.resized(2, group)


def test_ranges_of_numbered_nodes_are_renumbered():
    fields = TWO_GROUPS.model_dump() | {"outages": [outage("n[1-3]", 0, 9)]}
    larger = ClusterSpec.of(fields | {"reservations": [{"name": "r", "nodes": "n4"}]}).resized(
        4, "a"
    )
    assert (larger.outages[0].node, larger.reservations[0].nodes) == ("n[1,4-5]", ("n6",))
