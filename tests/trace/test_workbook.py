import io
from datetime import datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest

from simcluster import read_trace
from simcluster.core.errors import InputError
from simcluster.files import source
from tests.trace.samples import SAMPLES, rows, workbook

HEADER = ["job_id", "user", "submit_time", "duration", "num_gpu"]
JOBS = [HEADER, [1, "ann", 0, 60, 1]]


def test_cells_keep_their_values_below_a_title(read):
    book = workbook(
        jobs=[
            ["Jobs of January"],
            [],
            HEADER,
            [1, "007", datetime(2024, 1, 2), timedelta(hours=26, seconds=3), 1.125],
            [2, "NA", datetime(2024, 1, 2, 0, 1, 1), time(0, 2, 30), "0,5"],
            [3, 'a,"b"', datetime(2024, 1, 3), 90, 8],
        ],
        empty=[],
        notes=[["Exported by", "ann"]],
    )
    assert rows(read(book), *HEADER) == [
        ("1", "007", 0, 93603, 1.125),
        ("2", "NA", 61, 150, 0.5),
        ("3", 'a,"b"', 86400, 90, 8),
    ]


def test_a_fault_names_the_sheet_s_row(read):
    with pytest.raises(InputError, match='line 5: duration is "-5"'):
        read(workbook(jobs=[[], [], *JOBS, [2, "bob", 0, -5, 1]]))


def test_a_cell_with_an_error_is_not_empty(read):
    with pytest.raises(InputError, match='num_cpu is "#DIV/0!"'):
        read(workbook(jobs=[[*HEADER, "num_cpu"], [*JOBS[1], "#DIV/0!"]]))


@pytest.mark.parametrize("split", [lambda line: line.split("|"), lambda line: [line]])
def test_an_export_opened_in_a_spreadsheet_gives_the_same_trace(read, split):
    book = workbook(jobs=map(split, SAMPLES["sacct"].splitlines()))
    pd.testing.assert_frame_equal(read(book).frame, read(SAMPLES["sacct"]).frame)


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = tmp_path / "log.xlsx"
    path.write_bytes(workbook(May=JOBS, June=[HEADER, [9, "bob", 0, 60, 1]]))
    with pytest.raises(InputError, match=r"sheets May, June\. Name one, as in .*log\.xlsx/May"):
        read_trace(path)
    with pytest.raises(InputError, match='no sheet "July"'):
        read_trace(path / "July")
    assert read_trace(path / "June")["user"].tolist() == ["bob"]


def test_a_far_off_cell_is_refused_before_memory_is_taken(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(jobs=JOBS)))
    book.active["XFD1048576"] = 1
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        read(file.getvalue())


def test_the_limit_of_size_holds_for_the_unpacked_workbook(read, monkeypatch):
    book = workbook(jobs=[HEADER, *[[1, "a" * 100, 0, 60, 1]] * 300])
    monkeypatch.setattr(source, "MAX_BYTES", 2 * len(book))
    with pytest.raises(InputError, match="larger than the limit"):
        read(book)
