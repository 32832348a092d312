"""Start times, factors and --fill."""

import pytest

from simcluster.core.errors import InputError
from tests.trace.samples import rows


@pytest.mark.parametrize(
    ("times", "none"),
    [
        *((("1700000000", "1700000060", "1700000160"), it) for it in ("0", "-1")),
        *(
            (("2024-01-20 10:00:00", "2024-01-20 10:01:00", "2024-01-20 10:02:40"), it)
            for it in ("0", "-1", "1970-01-01 01:00:00", "1969-12-31 19:00:00", "0000-00-00")
        ),
    ],
)
@pytest.mark.parametrize("duration", ["duration", "note"])
def test_a_start_at_the_epoch_means_never(read, times, none, duration):
    submit, start, end = times
    header = f"submit_time,start_time,end_time,num_gpu,{duration}\n"
    trace = read(f"{header}{submit},{start},{end},1,100\n" + f"{submit},{none},{end},4,9\n" * 2)
    assert rows(trace, "duration", "recorded_wait") == [(100, 60)]
    assert trace.skipped == {"never started": 2}


def test_a_start_of_0_on_the_trace_s_own_clock_is_a_start(read):
    trace = read("submit_time,start_time,end_time,num_gpu\n0,0,5,1\n")
    assert rows(trace, "duration", "recorded_wait") == [(5, 0)]


def test_beside_a_duration_a_start_time_never_loses_a_job_that_ran(read):
    header = "submit_time,start_time,duration,num_gpu\n"
    trace = read(header + "0,7,5,1\n0,,5,1\n")
    assert rows(trace, "recorded_wait") == [(7,), (None,)]
    assert "empty for 1 job" in trace.warnings[0]
    trace = read(header + "0,2024-01-20 10:00:00,5,1\n")
    assert "recorded_wait" not in trace.frame
    assert "start_time is not used" in trace.warnings[0]


TABLE = "submit_time,duration,Nodes,a*2,gpus,user\n0,60,3,7,,\n1,90,0.5,7,2,ann\n"


@pytest.mark.parametrize(
    ("source", "gpus"),
    [
        ("Nodes*4", [12, 2]),
        ("0.5 * nodes", [1.5, 0.25]),
        ("Nodes:percent*200", [6, 1]),
        ("a*2", [7, 7]),
    ],
)
def test_a_column_is_scaled_by_a_factor(read, source, gpus):
    assert read(TABLE, column=f"num_gpu={source}").frame["num_gpu"].tolist() == gpus


def test_fill_gives_empty_cells_and_absent_columns_a_value(read):
    fill = {"num_gpu": 0, "user": "nobody", "requested_time": "2h"}
    trace = read(TABLE, column="num_gpu=gpus", fill=fill)
    assert rows(trace, *fill) == [(0, "nobody", 7200), (2, "ann", 7200)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "num_gpu=gpus"}, "pass --fill num_gpu=0"),
        ({"column": "num_gpu=Nodes*gpus"}, "between a column and a number"),
        ({"column": "num_gpu=Nodes*"}, "between a column and a number"),
        ({"column": "user=Nodes*2"}, "cannot be multiplied"),
        ({"column": "num_gpu=user", "fill": "num_gpu=0"}, 'user is "ann"'),
        ({"fill": "num_gpu=-1"}, "must be a number from 0"),
        ({"fill": "num_gpus=1"}, "Did you mean num_gpu"),
        ({"fill": "num_gpu"}, "is not NAME=VALUE"),
    ],
)
def test_a_wrong_factor_or_fill_is_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read(TABLE, **options)


@pytest.mark.parametrize("last", ["note", "duration"])
@pytest.mark.parametrize("cancelled", ["CANCELLED by 7", "canceled"])
def test_a_job_cancelled_after_a_wait_with_no_runtime_never_started(read, cancelled, last):
    trace = read(
        f"job_id,submit_time,start_time,end_time,num_gpu,status,{last}\n"
        f"queued,0,5000,5000,8,{cancelled},0\n"
        f"ran,10,70,170,2,{cancelled},100\n"
        "instant,20,80,80,1,FAILED,0\n"
    )
    assert (rows(trace, "job_id"), trace.skipped) == (
        [("ran",), ("instant",)],
        {"never started": 1},
    )
