import csv

import numpy as np
import pandas as pd

from simcluster.files.write import unescape, write_csv


def test_text_that_a_spreadsheet_would_run_gains_one_mark(tmp_path):
    texts = ["=1", "+1", "-1", "@a", "\ta", "\ra", "''=1", "'a", "a=1", 'a,"b"\n']
    write_csv(pd.DataFrame({"=name": texts, "n": -1.5}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n"]
    assert rows == [["'" * (at < 7) + text, "-1.5"] for at, text in enumerate(texts)]
    assert unescape(pd.Series([row[0] for row in rows])).tolist() == texts


def test_numbers_are_exact_and_short_and_the_unknown_is_empty(tmp_path):
    frame = pd.DataFrame({"a": [0.1 + 0.2, 5.0, np.nan], "b": [-2, None, "-x"]})
    write_csv(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b"a,b\n0.30000000000000004,-2\n5,\n,'-x\n"
