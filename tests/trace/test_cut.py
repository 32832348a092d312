import pytest

from simcluster.core.errors import InputError
from simcluster.core.settings import CutOptions
from simcluster.trace.select import cut_trace
from tests.trace.samples import HEADER, SAMPLES

JOBS = HEADER + "a,007,100,60,1\nb,7,3700,7200,0\nc,x y,7300,30,8\nd,007,90000,10,2\n"
DATED = HEADER + "a,u,2024-01-01T23:00+02:00,1,1\nb,u,2024-01-02T00:00+02:00,1,1\n"
MANY = HEADER + "".join(f"{n},u,{n * 7},1,1\n" for n in range(100))


def ids(trace):
    return "".join(trace.frame["job_id"])


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"where": "num_gpu>0"}, "acd"),
        ({"where": ["num_gpu >= 1", "duration<1m"]}, "cd"),
        ({"where": "user==007"}, "ad"),
        ({"where": "User = 'x y'"}, "c"),
        ({"where": "user != 7"}, "acd"),
        ({"where": "user in 7, x y"}, "bc"),
        ({"where": "num_gpu in 1,2"}, "ad"),
        ({"since": "1h"}, "bcd"),
        ({"since": 3600, "until": "2h"}, "b"),
        ({"limit": 2}, "ab"),
        ({"where": "num_gpu>0", "limit": 2}, "ac"),
    ],
)
def test_cuts_keep_the_jobs_that_they_name(read, options, kept):
    trace = read(JOBS, **options)
    assert ids(trace) == kept
    assert trace.frame.index.tolist() == list(range(len(kept)))


def test_a_date_is_in_the_trace_s_own_zone_unless_it_has_one(read):
    assert ids(read(DATED, since="2024-01-02")) == "b"
    assert ids(read(DATED, until="2024-01-01T22:00Z")) == "a"
    assert ids(read(DATED, where="submit_time<2024-01-02")) == "a"


def test_a_column_answers_to_its_name_in_the_source(read):
    assert ids(read(SAMPLES["helios"], where="gpu_num>0")) == "1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "num_gpu"}, "COLUMN OP VALUE"),
        ({"where": "num_gpu=>1"}, "COLUMN OP VALUE"),
        ({"where": "num_gpus>1"}, "Did you mean num_gpu"),
        ({"where": "num_gpu>len('a')"}, "not a number"),
        ({"where": "num_gpu>1 and duration>5"}, "its own --where"),
        ({"where": "user>a"}, "holds text"),
        ({"where": "user==07"}, "no job is left.*Did you mean 007"),
        ({"where": "num_gpu>8"}, "leaves no job"),
        ({"since": "2024-01-01"}, "numbers, not dates"),
        ({"until": "soon"}, "--until.*not a duration"),
        ({"since": "30d"}, "--since 30d leaves no job"),
        ({"limit": 0}, "--limit"),
        ({"arrival_scale": 0}, "--arrival-scale"),
    ],
)
def test_a_faulty_cut_gets_its_cause(read, options, message):
    with pytest.raises(InputError, match=message):
        read(JOBS, **options)


def test_excluding_a_value_that_no_job_has_gets_a_warning(read):
    assert 'unknown user "bob"' in read(JOBS, where="user!=bob").warnings[0]


def test_a_scale_of_two_halves_the_gaps(read):
    assert read(JOBS, arrival_scale=2).frame["submit_time"].tolist() == [100, 1900, 3700, 45050]
    assert read(DATED, arrival_scale=2).origin is None


@pytest.mark.parametrize(("rate", "times"), [(3, [0, 0, 0, 60]), (0.1, [0, 600, 1200, 1800])])
def test_a_rate_sends_so_many_jobs_each_minute(read, rate, times):
    assert read(JOBS, arrival_rate=rate).frame["submit_time"].tolist() == times


def test_a_sample_is_distinct_jobs_in_order_and_follows_the_seed(read):
    one, same, other = (read(MANY, sample=30, seed=it).frame for it in (1, 1, 2))
    assert one.equals(same)
    assert not one.equals(other)
    assert one["job_id"].nunique() == 30
    assert one["submit_time"].is_monotonic_increasing
    assert "only 100 jobs" in read(MANY, sample=101).warnings[0]


def test_cutting_later_gives_the_same_and_leaves_the_whole_alone(read):
    options = {"since": 70, "sample": 20, "arrival_scale": 3}
    whole = read(MANY)
    assert cut_trace(whole, CutOptions.of(options)).frame.equals(read(MANY, **options).frame)
    assert whole.frame.equals(read(MANY).frame)
