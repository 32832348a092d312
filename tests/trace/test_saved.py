"""A file as people save it gives the clean file's result."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from datetime import datetime

import pandas as pd
import pytest

from simcluster.core.errors import InputError
from simcluster.core.settings import TraceOptions
from simcluster.trace.read import load_trace
from tests.trace.samples import HEADER, rows

TITLES = HEADER.strip() + ",guess\n"
BODY = "a,Zoë,0,93784,1,1.5\nb,NA,10.5,7384,0.5,2\nc,007,20,0,8,3\nd,null,1200,1234.5,2,4\n"
CLEAN = TITLES + BODY
EXPECTED = [
    ("a", "Zoë", 0, 93784, 1, 1.5),
    ("b", "NA", 10.5, 7384, 0.5, 2),
    ("c", "007", 20, 0, 8, 3),
    ("d", "null", 1200, 1234.5, 2, 4),
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "accents apart": CLEAN.replace("ë", "e\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t").replace("1200", "1.200"),
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("7384", "7.384"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "names as words": "Job ID,USER, Submit Time ,Duration,NumGPU,guess\n" + BODY,
    "title": "Jobs, by user\nExported,2024-01-01\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "comments": "# one, two\n" + CLEAN.replace("\nc", "\n# three\nc"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\nb", "\n\n,,,,,\n  \nb") + ",,,,,\n\n",
    "header again": CLEAN.replace("\nc", f"\n{TITLES}c"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": TITLES + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,1230.5,102402.5,11.5,10.5\n",
    "unsorted": TITLES + "".join(reversed(BODY.splitlines(keepends=True))),
    "index": "," + TITLES + "".join(f"{n},{it}\n" for n, it in enumerate(BODY.split())),
    "clocks": CLEAN.replace("93784", "1-02:03:04").replace("7384", "02:03:04"),
    "timedeltas": CLEAN.replace("93784", "1 days 02:03:04").replace("7384", "2h 3m 4s"),
    "gz": gzip.compress(CLEAN.encode(), mtime=0),
    "xz": lzma.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "zip": zipped(**{"a/jobs.csv": CLEAN, "__MACOSX/a/._jobs.csv": "x"}),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_however_saved_gives_the_same_jobs(read, way):
    trace = read(SAVED[way])
    assert rows(trace, *TITLES.strip().split(",")) == EXPECTED
    assert len(trace.frame.columns) == 8
    assert not trace.skipped


@pytest.mark.parametrize("way", ["clean", "gz", "zip"])
def test_standard_input_is_read(monkeypatch, way):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    data = SAVED[way].encode() if way == "clean" else SAVED[way]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(data)))
    assert rows(load_trace("-", TraceOptions()), *TITLES.strip().split(",")) == EXPECTED


def test_parquet_is_read_and_without_the_extra_says_how_to_get_it(read, monkeypatch):
    pytest.importorskip("pyarrow")
    frame = read(CLEAN).frame
    data = frame.to_parquet()
    pd.testing.assert_frame_equal(read(data).frame, frame)
    with pytest.raises(InputError, match="damaged Parquet"):
        read(data[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="parquet extra"):
        read(data)


def test_one_of_several_files_in_an_archive_is_named_by_its_path(read, tmp_path):
    with pytest.raises(InputError, match=r"holds d/a.csv, d/b.csv. Name one, as in .*x.zip/d/a"):
        read(zipped(**{"d/a.csv": "", "d/b.csv": CLEAN}), "x.zip")
    assert len(load_trace(tmp_path / "x.zip" / "b.csv", TraceOptions()).frame) == 4


def test_fields_name_the_columns_of_a_file_with_no_header(read):
    assert rows(read(BODY, fields=TITLES.strip()), *TITLES.strip().split(",")) == EXPECTED
    with pytest.raises(InputError, match="6 cells, but there are 8 columns"):
        read(BODY, fields=TITLES.strip() + ",x,y")
    with pytest.raises(InputError, match="line 1: the row has 6 cells, but there are 5"):
        read(BODY, fields=HEADER.strip())


def dated(*dates):
    return "submit_time;duration;num_gpu\n" + "".join(f"{it};1;1\n" for it in dates)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M:%S.000", "%d.%m.%Y %H:%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M", "%d %b %Y %H:%M"),
        *("%B %d, %Y, %I:%M %p", "%a %b %d %H:%M:%S %Y", "%d-%b-%Y %H:%M"),
    ],
)
def test_dates_in_any_spelling_become_seconds_from_the_first(read, spelling):
    dates = datetime(2024, 2, 3, 0, 30), datetime(2024, 1, 31, 12, 30)
    trace = read(dated(*(it.strftime(spelling) for it in dates)))
    assert rows(trace, "submit_time") == [(0,), (60 * 3600,)]
    assert trace.origin == "2024-01-31T12:30:00"


def test_zones_are_honoured(read):
    trace = read(
        dated("2024-03-31T03:00:00+02:00", "2024-03-31T01:59:59.5+0100", "2024-03-31 01:00Z")
    )
    assert rows(trace, "submit_time") == [(0,), (0.5,), (0.5,)]
    assert trace.origin == "2024-03-31T01:59:59.500000+01:00"


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["03/04/2024", "04/04/2024"], r'line 2: .*"03/04/2024".*ambiguous.*--date-order dmy'),
        (["24/01/15 10:00"], "--date-order dmy or --date-order ymd"),
        (["13/01/2024", "01/13/2024"], "line 3: .*must be seconds, or a date"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "line 3: .*time zone"),
        (["2024-02-28 10:00:00", "2024-02-30 10:00:00"], "line 3: .*a date"),
        (["2024-02-28", "2024-02-29", "5"], "line 4: .*a date"),
        (["2024-02-28", "now"], "line 3: .*a date"),
    ],
)
def test_dates_that_leave_a_doubt_are_refused(read, dates, message):
    with pytest.raises(InputError, match=message):
        read(dated(*dates))


def test_the_date_order_is_settled_by_its_option_or_by_another_column(read):
    text = dated("03/04/2024", "04/04/2024")
    assert rows(read(text, date_order="dmy"), "submit_time")[1] == (86400,)
    assert rows(read(text, date_order="mdy"), "submit_time")[1] == (31 * 86400,)
    assert read("submit_time,duration,num_gpu,ended\n03/04/2024,1,1,20/04/2024").origin[5:7] == "04"


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_mark_before_three_digits_needs_settling(read, cell, point, comma):
    text = f"submit_time;duration;num_gpu\n0;{cell};1\n"
    with pytest.raises(InputError, match=r"line 2: duration.*--decimal point or --decimal comma"):
        read(text)
    assert rows(read(text, decimal="point"), "duration") == [(point,)]
    assert rows(read(text, decimal="comma"), "duration") == [(comma,)]


def test_a_clock_of_two_parts_needs_settling(read):
    text = HEADER + "a,u,0,02:30,1\n"
    with pytest.raises(InputError, match="--column 'duration=duration:hh:mm'"):
        read(text)
    assert rows(read(text, column="duration=duration:hh:mm"), "duration") == [(9000,)]
    assert rows(read(text, column="duration=duration:mm:ss"), "duration") == [(150,)]


def test_a_job_called_total_is_a_job(read):
    assert len(read(HEADER + "a,u,1,5,1\nb,u,2,5,1\ntotal,u,4,5,1\n").frame) == 3


@pytest.mark.parametrize("cell", ["2024", "2024-01", "now", "NaT", "2024-01-02 10:00:00Z"])
def test_what_pandas_alone_takes_for_a_date_is_refused(read, cell):
    with pytest.raises(InputError, match=r"line \d: submit_time"):
        read(dated("2024-01-01 10:00:00", "2024-01-01 11:00:00", cell).replace(";", ","))


@pytest.mark.parametrize("odd", ["007", "+7", "-0", "7.0", "7e0", "1" * 25, "True"])
def test_an_id_stays_as_typed_among_plain_numbers(read, odd):
    trace = read(f"{HEADER}7,1,0,1,1\n0,1,0,1,1\n{odd},{odd},0,1,1\n")
    assert rows(trace, "job_id", "user") == [("7", "1"), ("0", "1"), (odd, odd)]


def test_a_type_that_changes_late_in_a_long_file_changes_no_earlier_cell(read, monkeypatch):
    monkeypatch.setattr("simcluster.files.rows._CHUNK_ROWS", 2)
    trace = read(f"{HEADER}1,007,0,1,1\n2,08,0,2,1\nx,bob,0,1h,0.5\n")
    assert rows(trace, *HEADER.strip().split(",")) == [
        ("1", "007", 0, 1, 1),
        ("2", "08", 0, 2, 1),
        ("x", "bob", 0, 3600, 0.5),
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_table_of_mostly_digits_keeps_its_byte_order_without_a_bom(read, encoding):
    """This is why pyproject.toml bounds chardet's version."""
    text = HEADER + "".join(f"{at},Zoë,{at * 1009},{at * 917},8\n" for at in range(200))
    assert rows(read(text.encode(encoding)), "user", "duration")[-1] == ("Zoë", 199 * 917)
