"""Runs the cases on standard input, with whichever simcluster is first on the path."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import simcluster
from simcluster.cli.main import execute

assert Path(simcluster.__file__).is_relative_to(sys.argv[1]), simcluster.__file__
for name, command in json.load(sys.stdin).items():
    saving = [] if command.startswith("pipeline") else ["--out", name, "--no-figures"]
    with redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()) as notes:
        code = execute([*command.split(), "--json", *saving])
    if code:
        sys.exit(f"{name} failed: simcluster {command}\n{notes.getvalue()}")
    Path(name).mkdir(exist_ok=True)
    Path(name, "printed.json").write_text(printed.getvalue())
