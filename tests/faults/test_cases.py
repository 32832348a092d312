"""Small made-up files that the first release misread, each with the right result."""

import json
from pathlib import Path

import pandas as pd
import pytest

from simcluster.cli.main import execute

FOLDER = Path(__file__).parent
CASES = json.loads((FOLDER / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(case["arguments"][:4]))
def test_a_file_that_was_misread_gives_the_right_result(case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(FOLDER)
    arguments, right = case["arguments"], case["right"]
    if arguments[0] == "run":
        arguments = [*arguments, "--out", str(tmp_path / "run"), "--no-figures"]
    status = execute(arguments)
    out, err = capsys.readouterr()
    if isinstance(right, str):
        outcome, _, words = right.partition(" naming ")
        assert status == {"exit 2": 2, "a warning": 0}[outcome]
        assert words in err
        return
    assert status == 0, err
    found = json.loads(out)
    if arguments[0] == "run":
        found["useful_gpu_seconds"] = found["ledger"]["useful"]
        jobs = pd.read_csv(tmp_path / "run/jobs.csv", dtype={"job_id": str})
        found["start_times"] = dict(zip(jobs["job_id"], jobs["start_time"], strict=True))
    assert {name: found[name] for name in right} == right
