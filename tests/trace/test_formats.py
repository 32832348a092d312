import io
import tarfile
import zipfile

import pandas as pd
import pytest

from simcluster.core.errors import InputError
from simcluster.core.settings import ReadOptions, TraceOptions
from simcluster.files.write import write_csv
from simcluster.trace.formats import FORMATS
from simcluster.trace.read import load_trace
from tests.trace.samples import PAI_TASKS, SAMPLES, load_sample, rows

CORE = ("job_id", "user", "submit_time", "duration", "num_gpu")


def test_every_format_has_a_sample_and_is_in_the_help():
    assert {it.name for it in FORMATS} == set(SAMPLES)
    assert all(name in ReadOptions.model_fields["format"].description for name in SAMPLES)


@pytest.mark.parametrize("format", SAMPLES)
def test_a_format_is_found_from_the_content_or_named(tmp_path, format):
    found, named = load_sample(tmp_path, format), load_sample(tmp_path, format, format=format)
    assert found.format == format
    pd.testing.assert_frame_equal(found.frame, named.frame)


@pytest.mark.parametrize("format", SAMPLES)
def test_any_format_written_as_canonical_reads_back_equal(tmp_path, format):
    frame = load_sample(tmp_path, format).frame
    write_csv(frame, tmp_path / "out.csv.gz")
    for source in (tmp_path / "out.csv.gz", frame):
        again = load_trace(source, TraceOptions())
        assert again.format == "canonical"
        pd.testing.assert_frame_equal(again.frame, frame, check_exact=True)


def test_an_unknown_format_gets_the_nearest(read):
    with pytest.raises(InputError, match=r"--format.*Did you mean sacct"):
        read(SAMPLES["sacct"], format="saact")


def test_pai_requests_are_totals_and_users_stay_text(tmp_path):
    assert rows(load_sample(tmp_path, "pai"), *CORE, "num_cpu", "recorded_wait", "user_dur") == [
        ("1", "0012", 5, 300, 2, 24, 7, 250.5),
        ("2", "1e5", 9, 60, 0.25, 6, 0, 80),
    ]


def test_helios_counts_from_the_first_submission(tmp_path):
    trace = load_sample(tmp_path, "helios")
    assert trace.origin == trace.frame.attrs["origin"] == "2020-05-20T23:59:00"
    assert rows(trace, *CORE, "num_cpu", "vc", "status", "recorded_wait") == [
        ("1", "ua", 0, 120, 16, 64, "v1", "FAILED", 60),
        ("2", "ub", 90, 3600, 0, 4, "v2", "COMPLETED", 0),
    ]


def test_acme_duration_leaves_out_the_wait_that_kalos_counts(tmp_path):
    trace = load_sample(tmp_path, "acme")
    assert rows(trace, *CORE, "mem_gb", "recorded_wait") == [("dx", "u1", 0, 20, 16, 1000, 30)]
    assert trace.skipped == {"never started": 1}
    assert trace.origin == "2023-06-20T10:00:00+00:00"


def test_a_row_of_units_is_not_taken_for_a_job_that_never_started(tmp_path):
    header, body = SAMPLES["openb"].split("\n", 1)
    with pytest.raises(InputError, match="line 2"):
        load_sample(tmp_path, "openb", f"{header}\n,m,MiB,n,m,,,,ms,,\n{body}")


def test_openb_is_in_thousandths_and_keeps_running_pods(tmp_path):
    trace = load_sample(tmp_path, "openb")
    assert rows(trace, *CORE, "num_cpu", "mem_gb", "gpu_type", "priority", "recorded_wait") == [
        ("p0", "", 10, 460, 0.3, 2.5, 3, "T4|A10", 0, 30),
        ("p1", "", 20, 100, 2, 8, 1, "", 2, 0),
    ]
    assert trace.skipped == {"never started": 1}


def test_spot_requests_are_per_worker(tmp_path):
    assert rows(load_sample(tmp_path, "spot"), *CORE, "num_cpu", "num_inst", "priority") == [
        ("11", "05", 0, 900, 2, 24, 4, 1),
        ("12", "7", 30, 60, 8, 10, 1, 0),
    ]


def test_swf_takes_minus_one_for_unknown(tmp_path):
    trace = load_sample(tmp_path, "swf")
    assert rows(trace, *CORE, "requested_time", "recorded_wait", "status") == [
        ("1", "3", 0, 100, 4, 600, 5, "COMPLETED"),
        ("2", "", 10, 0, 16, None, None, "CANCELLED"),
    ]
    assert trace.skipped == {"no run time": 1, "no processors": 1}
    assert trace.not_jobs == {"partial record": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  3  20  5", "  3  20", "line 6: the row has 17 cells"),
        (" 100 ", " nan ", "line 3: run_t"),
    ],
)
def test_swf_faults_count_comment_lines(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_sample(tmp_path, "swf", SAMPLES["swf"].replace(old, new))


def test_philly_spans_all_attempts_with_the_first_one_s_gpus(tmp_path):
    trace = load_sample(tmp_path, "philly")
    assert rows(trace, *CORE, "recorded_wait") == [("a", "007", 0, 600, 6, 20)]
    assert trace.skipped == {"never started": 2, "no end": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLES["philly"][:200], r"line \d+, column \d+: this is not valid JSON"),
        (SAMPLES["philly"].replace("detail", "x", 1), "job 1: the job needs attempts"),
        ('{"tasks": []}', "not Philly's list"),
        ('[{"a":' + "[" * 100_000, "not Philly's list|not valid JSON"),
    ],
    ids=["cut", "shape", "other", "deep"],
)
def test_other_json_gets_a_clear_error(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_pai_raw_joins_jobs_to_their_tasks(tmp_path):
    trace = load_sample(tmp_path, "pai-raw")
    assert rows(trace, *CORE, "num_cpu", "mem_gb", "recorded_wait", "status") == [
        ("j1", "u1", 100, 790, 2, 22, 72, 10, "COMPLETED"),
        ("j2", "u2", 2000, 800, 1, 1, 2, 100, "Failed"),
    ]
    assert trace.skipped == {"never started": 1, "no end": 1, "no tasks": 1}


@pytest.mark.parametrize("way", ["pai_task_table.csv", ".", "both.zip", "tar/pai_job_table.tar.gz"])
def test_pai_raw_is_read_from_either_table_a_folder_or_archives(tmp_path, way):
    expected = load_sample(tmp_path, "pai-raw").frame
    (tmp_path / "tar").mkdir()
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as both:
        for name in ("pai_job_table", "pai_task_table"):
            both.write(tmp_path / f"{name}.csv", f"{name}.csv")
            with tarfile.open(tmp_path / "tar" / f"{name}.tar.gz", "w:gz") as tar:
                tar.add(tmp_path / f"{name}.csv", f"{name}.csv")
    pd.testing.assert_frame_equal(load_trace(tmp_path / way, TraceOptions()).frame, expected)


def test_pai_raw_alone_asks_for_the_other_table(read):
    with pytest.raises(InputError, match="needs the task table beside it"):
        read(SAMPLES["pai-raw"])


def test_a_malformed_pai_task_takes_its_whole_job_with_it(tmp_path, read):
    (tmp_path / "tasks.csv").write_text(PAI_TASKS.replace("50.0", "half"))
    with pytest.raises(InputError, match=r'tasks.csv, line 2: plan_gpu is "half"'):
        read(SAMPLES["pai-raw"])
    trace = read(SAMPLES["pai-raw"], skip_invalid=True)
    assert (rows(trace, "job_id"), trace.skipped["malformed"]) == ([("j2",)], 1)


@pytest.mark.parametrize("format", ["helios", "acme", "openb", "spot", "pai"])
def test_a_dataframe_in_a_format_s_columns_is_read_as_that_format(tmp_path, format):
    trace = load_trace(pd.read_csv(io.StringIO(SAMPLES[format])), TraceOptions())
    assert trace.format == format
    assert rows(trace, *CORE[2:]) == rows(load_sample(tmp_path, format), *CORE[2:])


def test_swf_skips_a_job_cancelled_before_it_had_processors(read):
    cancelled = "9 40 600 0 -1 -1 -1 4 600 -1 5 3 1 -1 1 -1 -1 -1\n"
    failed = "8 40 600 0 -1 -1 -1 4 600 -1 0 3 1 -1 1 -1 -1 -1\n"
    trace = read(cancelled + failed)
    assert (rows(trace, "job_id", "num_gpu"), trace.skipped) == ([("8", 4)], {"never started": 1})


def test_pai_s_requests_beside_num_inst_are_per_instance(read):
    text = "job_id,num_inst,submit_time,num_cpu,num_gpu,gpu_type,duration,user\n"
    text += "1,4.0,0,6,0.5,T4,60,u\n"
    assert rows(read(text), "num_gpu", "num_cpu", "num_inst") == [(2, 24, 4)]
    assert "per instance" in read(text).warnings[0]
    assert rows(read(text + "2,3,0,6,0,,60,u\n"), "num_cpu") == [(24,), (18,)]
    for totals in (read(text, format="canonical"), read(text.replace("T4", "A100"))):
        assert rows(totals, "num_gpu", "num_cpu") == [(0.5, 6)]


def test_swf_warns_of_a_cancelled_job_with_a_run_time_and_no_processors(read):
    trace = read("9 40 0 63 -1 -1 -1 8 1800 -1 5 3 1 -1 1 -1 -1 -1\n")
    assert rows(trace, "duration", "num_gpu") == [(63, 8)]
    assert "no allocated processors for 1 job that ended as cancelled" in trace.warnings[0]
