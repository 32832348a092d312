"""Real traces give the figures that an independent parser found."""

import json
import re

import pytest

from simcluster.core.settings import TraceOptions
from simcluster.trace.describe import describe
from simcluster.trace.read import load_trace

FILES = """venus.csv venus_published.csv pai1000.csv pai1000_published.csv tiresias_60.csv
openb_pods.csv kth_sp2.swf.gz ricc.swf.gz sacct_habrok.txt sacct_xdmod.txt.gz sacct_reqgres.txt
sacct_steps.txt sacct_unlimited.txt helios_rows.csv acme_seren_rows.csv acme_kalos_rows.csv
spot_rows.csv philly_record.json"""
VENUS = ["submit_time=submit_time:us", "num_gpu=num_chips", "duration=duration_s"]


def load_real(data, name):
    fields = re.search(f"- `{name}`: `(.*)`", (data / "traces/README.md").read_text("utf-8"))
    options = {"fields": fields[1] if fields else (), "column": VENUS * (name == FILES.split()[1])}
    return load_trace(data / "traces" / name, TraceOptions.of(options))


@pytest.mark.parametrize("name", FILES.split())
def test_a_real_trace_gives_its_known_figures_and_no_false_alarm(data, name):
    facts = json.loads((data / "traces/facts.json").read_text())
    assert set(facts) == set(FILES.split())
    found = describe(load_real(data, name))
    assert {key: found[key] for key in facts[name]} == pytest.approx(facts[name], abs=0.001)
    assert not any("may be in" in it for it in found["warnings"])


def test_openb_s_pods_that_outlast_the_trace_are_warned_of(data):
    said = " ".join(load_real(data, "openb_pods.csv").warnings)
    assert "34 pods end at the trace's last second, and hold 56% of its GPU time" in said
