"""Grows each fault tenfold, and compares what scan, repair, salvage and export then cost.

python -m benchmarks.growth [NAME...] prints every figure. A NAME is part of a fault's name.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import faults, features
from tests.support.conversation import Conversation
from tests.support.user import COMMAND, User

SMALL = 250
_USAGE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class _Long(Conversation):
    def find(self, kind, nth=0):
        """From the end, where the faults look, so that building is linear too."""
        rows = (row for row in reversed(self.rows) if isinstance(row, dict) and row["type"] == kind)
        return next(itertools.islice(rows, -nth - 1, None)) if nth < 0 else super().find(kind, nth)


def _repeated(inject):
    def grow(c, size):
        for _ in range(size):
            inject(c.turn([]))

    return grow


def _empty_ids_in_one_step(c, size):
    c.turn([""] * size)


def _uncited_results_in_one_step(c, size):
    for result in c.open_turn().tools([""] * size):
        del result["sourceEventSeqs"]
    c.finish()


def _unanswered_calls_in_one_step(c, size):
    c.open_turn().reply(call_ids=[f"call_{number}" for number in range(size)])
    c.close_turn()


def _branches_from_one_point(c, size):
    for number in range(size):
        other = faults.second_window(c)
        other.serial += 100 * number
        c.rows += other.turn().rows[1:]
    c.turn()


def _windows_that_take_turns(c, size):
    other = faults.second_window(c)
    for _ in range(size):
        c.turn()
        c.rows += other.turn([]).rows[1:]
        del other.rows[1:]


def _pruned_results_behind_a_hole(c, size):
    faults.rows_missing(c)
    for _ in range(size):
        features.pruned_result(c.open_turn())
        c.finish()


def _holes_while_prompts_wait(c, size):
    for number in range(size):
        prompt = c.message("user", [{"type": "text", "text": "Later"}], {"kind": "user"})
        c.add("agent/inbox/spliced", {"target": "next-step", "start": number, "inserted": [prompt]})
        c.seq += 1


def shapes():
    """By name: what grows a conversation to a size, and in which format."""
    found = {}
    for name, (inject, versions, _) in (faults.REPAIRABLE | faults.BLOCKED).items():
        found[name] = _repeated(inject), versions[-1]
    for grow in (
        _empty_ids_in_one_step,
        _uncited_results_in_one_step,
        _unanswered_calls_in_one_step,
        _branches_from_one_point,
        _windows_that_take_turns,
        _pruned_results_behind_a_hole,
        _holes_while_prompts_wait,
    ):
        found[grow.__name__.strip("_").replace("_", "-")] = grow, 4
    return found


def grown(name, size):
    grow, version = shapes()[name]
    conversation = _Long("grown", version).turn()
    grow(conversation, size)
    return conversation.turn()


def _cost(user, *words):
    """CPU seconds, and peak MiB."""
    probe = [sys.executable, "-c", _USAGE, *COMMAND, *words]
    code, seconds, peak = subprocess.check_output(probe, env=user.env, stdin=subprocess.DEVNULL).split()
    assert int(code) in (0, 1), f"{words} exited {code}"
    return float(seconds), int(peak) / 1024


def _costs(name, size):
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder))
        user.write(grown(name, size))
        costs = {"scan": _cost(user, "scan"), "export": _cost(user, "export", "grown")}
        mend = "salvage" if user.sessions()["grown"]["severity"] == "blocked" else "repair"
        costs[mend] = _cost(user, mend, "grown", "--now")
        assert user.sessions()["grown"]["severity"] not in ("blocked", "repairable"), name
        return costs


def measure(names):
    """For each fault and command: the ratio of CPU times, and the seconds and peak MiB at the larger size."""
    for name in names:
        small, large = _costs(name, SMALL), _costs(name, 10 * SMALL)
        for command, (seconds, peak) in large.items():
            yield name, command, seconds / small[command][0], seconds, peak


def growth(root, seed):
    results = list(measure(shapes()))
    for command in ("scan", "repair", "salvage", "export"):
        rows = [row for row in results if row[1] == command]
        steepest, largest = max(rows, key=lambda row: row[2]), max(rows, key=lambda row: row[4])
        yield (
            f"`{command}`, worst of {len(rows)} faults grown from {SMALL} to {10 * SMALL:,}",
            f"{steepest[2]:.1f}x the CPU time ({steepest[0]}), {largest[4]:.0f} MiB ({largest[0]})",
        )


BENCHMARKS = [growth]


if __name__ == "__main__":
    chosen = [name for name in shapes() if any(part in name for part in sys.argv[1:] or [""])]
    for row in measure(chosen):
        print("{:50} {:8} {:5.1f}x {:6.2f} s {:4.0f} MiB".format(*row), flush=True)
