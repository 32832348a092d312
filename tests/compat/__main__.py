"""Replays a grid with the release and with the working tree, and compares every value.

`python -m tests.compat PATTERN FOLDER` runs only the cases whose names match, and keeps both sides'
results in a new folder. Either may be left out.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import simcluster as sc
from tests.compat.corrections import CORRECTIONS, NEW_WARNINGS
from tests.compat.grid import ROOT, lay_out

RELEASE = "ddf3807"


def run_side(source, folder, cases):
    folder.mkdir()
    subprocess.run(
        [sys.executable, Path(__file__).with_name("side.py"), source],
        input=json.dumps(cases).encode(),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source)},
        check=True,
    )
    # Manifests and replays/ name the version, and the stored trace is compared unpacked, by hash.
    files = [it for it in folder.rglob("*") if it.suffix in (".csv", ".json")]
    return {it.relative_to(folder).as_posix(): _content(it) for it in files}


def _content(path):
    if path.name == "manifest.json":
        return json.loads(path.read_bytes())["trace_sha256"]
    return path.read_bytes()


def differences(old, new):
    """Each CASE/FILE:FIELD that differs. A file may gain columns or keys, and loses none."""
    found = []
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            before, after = (_fields(name, side.get(name)) for side in (old, new))
            warns_more = _drop_new_warnings(after)
            changed = [field for field in before if before[field] != after.get(field, ...)]
            grew = before and (warns_more or after.keys() > before.keys())
            found += [f"{name}:{field}" for field in changed or ([] if grew else ["bytes"])]
    return found


def _drop_new_warnings(fields):
    """Take them out of a file's fields, and say whether it had any."""
    new = [it for it in fields.get("warnings", ()) if any(words in it for words in NEW_WARNINGS)]
    for warning in new:
        fields["warnings"].remove(warning)
    return bool(new)


def _fields(name, content):
    if not isinstance(content, bytes):
        return {"content": content}
    if name.endswith(".csv"):
        return {
            head: cells
            for head, *cells in zip(*csv.reader(content.decode().splitlines()), strict=True)
        }
    document = json.loads(content)
    rows = document.pop("summary", [])  # a study's, as in summary.csv
    answers = document.pop("answers", None) or []  # a sizing's, as in answers.csv
    return document | _columns(rows, "") | _columns(answers, "answers.")


def _columns(rows, prefix):
    return {prefix + key: [row[key] for row in rows] for key in (rows[0] if rows else ())}


def open_folders(folder):
    """The working tree opens all that the release stored."""
    manifests = list(folder.glob("*/manifest.json"))
    for manifest in manifests:
        results = sc.load(manifest.parent)
        assert len(results.jobs) == results.summary["jobs"].sum(), manifest
    return len(manifests)


def check(scratch, wanted):
    source = scratch / "source"
    source.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "simcluster"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    cases = {name: it for name, it in lay_out(scratch).items() if re.search(wanted, name)}
    with ThreadPoolExecutor() as threads:
        folders = scratch / "release", scratch / "tree"
        old, new = threads.map(run_side, (source, ROOT), folders, (cases, cases))
    differing = differences(old, new)
    patterns = [pattern for correction in CORRECTIONS for pattern in correction.files]
    faults = [
        f"{name} differs: simcluster {cases[name.partition('/')[0]]}"
        for name in differing
        if not any(fnmatch(name, pattern) for pattern in patterns)
    ]
    faults += [
        f"The correction {pattern} matches no difference."
        for pattern in patterns
        if any(fnmatch(name, pattern.partition(":")[0]) for name in old)
        and not any(fnmatch(name, pattern) for name in differing)
    ]
    print(
        *faults,
        f"{len(cases)} cases, {len(old):,} files: "
        f"{len({name.partition('/')[0] for name in differing})} cases differ from {RELEASE}'s. "
        f"{open_folders(scratch / 'release')} of its folders open. Faults: {len(faults)}.",
        sep="\n",
    )
    return bool(faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        wanted, folder = [*sys.argv[1:], *("", temporary)[len(sys.argv) - 1 :]]
        sys.exit(check(Path(folder).resolve(), wanted))
