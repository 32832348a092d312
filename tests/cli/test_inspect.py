import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simcluster import simulate
from simcluster.cli.main import execute
from simcluster.core.settings import TraceOptions
from simcluster.trace.describe import describe
from simcluster.trace.read import load_trace

JOBS = (
    "job_id,user,submit_time,duration,num_gpu,recorded_wait,\x1b[2Jnote\n"
    "a,ann,0,100,4,0,x\nb,bob,10,50,8,90,x\nc,ann,120,60,2,0,x\nd,,200,9,0,,x\ne,,oops,1,1,,x\n"
)


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "jobs.csv").write_text(JOBS)
    return str(tmp_path / "jobs.csv")


def test_json_has_the_figures_and_warnings_go_elsewhere(trace, capsys):
    assert execute(["inspect", trace, "--json", "--skip-invalid"]) == 0
    out, err = capsys.readouterr()
    expected = {
        "format": "canonical",
        "jobs": 4,
        "skipped": 1,
        "skipped_by_cause": {"malformed": 1},
        "users": 2,
        "span": 200,
        "gpu_seconds": 920,
        "mean_recorded_wait": 30,
        "peak_gpus": 10,  # b starts just as a ends, and c then joins it
    }
    assert json.loads(out).items() >= expected.items()
    assert "1 malformed" in err


def test_the_table_hints_at_a_cluster_and_steers_no_terminal(trace, capsys):
    assert execute(["inspect", trace, "--skip-invalid"]) == 0
    out = capsys.readouterr().out
    assert "--cluster 2x8" in out
    assert "\\x1b[2Jnote" in out


def test_a_malformed_row_exits_2(trace, capsys):
    assert execute(["inspect", trace]) == 2
    assert 'line 6: submit_time is "oops"' in capsys.readouterr().err


def test_out_writes_the_cut_trace_but_never_over_its_source(trace, tmp_path):
    cut = ["inspect", trace, "--skip-invalid", "--where", "user in ann,bob", "--where", "num_gpu>2"]
    assert execute([*cut, "--out", str(tmp_path / "out.csv")]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["job_id"].tolist() == ["a", "b"]
    assert execute([*cut, "--out", trace]) == 2
    assert (tmp_path / "jobs.csv").read_text() == JOBS


def facts_of(jobs):
    return describe(load_trace(pd.DataFrame(jobs), TraceOptions.of({})))


def test_the_average_covers_the_time_from_the_first_start_to_the_last_end():
    facts = facts_of({"submit_time": [0, 1], "duration": [100, 199], "num_gpu": [8, 8]})
    assert (facts["peak_gpus"], facts["mean_gpus"]) == (16, pytest.approx(8 * 299 / 200))


def test_the_hint_heeds_cpus_nodes_and_partitions(tmp_path, capsys):
    times = "2024-01-20T10:00:00|2024-01-20T10:00:00|01:00:00"
    (tmp_path / "jobs.txt").write_text(
        "JobID|Partition|Submit|Start|Elapsed|AllocTRES\n"
        f"1|ml|{times}|cpu=12,gres/gpu=6,node=3\n"
        f"2|cpu|{times}|cpu=64,node=2\n3|cpu|{times}|cpu=32,node=1\n"
    )
    assert execute(["inspect", str(tmp_path / "jobs.txt")]) == 0
    out = capsys.readouterr().out
    for words in ("--cluster 4x2,cpus=32", "ml: 3x2,cpus=4 for 1 job", "cpu: 3x0,cpus=32 for 2"):
        assert words in out


JOB = st.fixed_dictionaries(
    {
        "submit_time": st.integers(0, 20),
        "duration": st.integers(1, 100),
        "num_gpu": st.sampled_from([0, 0.5, 1, 3, 12, 24]),
        "num_cpu": st.sampled_from([1, 6, 100]),
        "num_inst": st.sampled_from([None, 1, 2, 3]),
        "placement": st.sampled_from(["", "strict-spread"]),
    }
)


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(JOB, min_size=1, max_size=4))
def test_no_average_exceeds_its_peak_and_every_job_fits_the_hint(jobs):
    facts = facts_of(jobs)
    assert facts["mean_gpus"] <= facts["peak_gpus"]
    assert facts["mean_cpus"] <= facts["peak_cpus"]
    run = simulate(pd.DataFrame(jobs), cluster=facts["cluster_hint"])
    assert run.summary["completed"] == len(jobs)
