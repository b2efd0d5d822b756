"""Compares our verdicts on mutated logs with the real harness's, and our quotes with its errors.

python -m tests.support.differential --seed 1 --count 5000 [--repairs]
"""

import argparse
import collections
import functools
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import files, harness, members
from tests.support.mutants import mutant
from tests.support.user import User

_BATCH = 125


@functools.cache
def real_logs():
    """Healthy logs as each release writes them, with parallel calls and a subagent."""
    logs = []
    subagent = json.dumps({"description": "child", "prompt": "hello", "run_in_background": False})
    for release in harness.WRITES.values():
        with tempfile.TemporaryDirectory() as home:
            with harness.running(home, release) as say:
                for prompt in ("CALL a,b", f"USE subagent {subagent}", "hello"):
                    say("real", prompt)
            logs += map(
                files.rows_of,
                sorted(Path(home).glob("sessions/*/*/*.zstd"), key=lambda p: p.parent.name == "real"),
            )
    return logs


def _compare(make, numbers, repairs):
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder), release=harness.LATEST)
        made = {f"m{number}": make(number) for number in numbers}
        for rows, _ in made.values():
            files.write_log(user.home, rows)
        theirs, ours = harness.judge(user.home, made, apart=True)[1], user.sessions()
        mended = {}
        if repairs:
            user.run("repair", "--all", "--now")
            user.run("salvage", *[one for one in made if ours[one]["severity"] == "blocked"], "--now")
            broken = [one for one in made if ours[one]["severity"] in ("repairable", "blocked")]
            mended = harness.judge(user.home, broken, apart=True)[1]
    for session_id, (_, change) in made.items():
        error, severity = theirs[session_id].get("error"), ours[session_id]["severity"]
        flagged = severity in ("repairable", "blocked")
        kind = ("caught" if flagged else "missed") if error else "false alarm" if flagged else "passed"
        checks = ours[session_id]["checks"]
        if error and not flagged and any(check["code"] == "newer-harness" for check in checks):
            kind = "newer"  # the change made it what a later release writes
        yield kind, f"{session_id} {change}: {error or [check['message'] for check in checks]}"
        if kind == "caught":
            quotes = [check["harnessError"] for check in checks if check["severity"] == severity]
            quoted = any(quote and quote in error for quote in quotes)
            yield "quoted" if quoted else "misquoted", f"{session_id} {change}: {quotes}, but {error}"
        if session_id in mended:
            action, error = (
                "repair" if severity == "repairable" else "salvage",
                mended[session_id].get("error"),
            )
            yield f"{action} {'failed' if error else 'worked'}", f"{session_id} {change}: {error}"


def compare(seed, count, repairs=False, jobs=2, every_member=False):
    """Descriptions of the mutants, by how each came out."""
    if every_member:
        make, count = members.changed, len(members.changes())
    else:
        make = functools.partial(mutant, seed, real_logs=real_logs())
    batches = [range(at, min(at + _BATCH, count)) for at in range(0, count, _BATCH)]
    results = collections.defaultdict(list)
    with ThreadPoolExecutor(jobs) as pool:
        for batch in pool.map(lambda numbers: list(_compare(make, numbers, repairs)), batches):
            for kind, description in batch:
                results[kind].append(description)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--repairs", action="store_true", help="also mend what is broken, and judge it again")
    parser.add_argument(
        "--every-member", action="store_true", help="change each once, in place of random ones"
    )
    parser.add_argument("--jobs", type=int, default=2, help="how many harnesses to run at once")
    outcome = compare(**vars(parser.parse_args()))
    for kind in ("missed", "false alarm", "repair failed", "salvage failed", "misquoted"):
        for description in outcome[kind]:
            print(f"{kind}: {description}")
    print({kind: len(descriptions) for kind, descriptions in sorted(outcome.items())})
