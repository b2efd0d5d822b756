"""What is done only for speed gives the result of the plain way."""

import io
import itertools
import json
import signal
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshwatch.check import groups
from dshwatch.check.checker import Checker
from dshwatch.check.rules.base import spread
from dshwatch.formats.rows import Format
from dshwatch.home import frames
from dshwatch.home.reader import Batch, LogReader
from dshwatch.jobs import candidate
from dshwatch.logs.read import reads_cleanly
from dshwatch.platform import children
from tests.support import faults, files, mutants
from tests.support.checking import codes_of, outcome_of
from tests.support.conversation import Conversation
from tests.support.inside import Inside
from tests.support.mirrored import flip

_REPLY = Conversation("s", 0).turn().find("assistant/message")
_V0 = Format(0)
_V0.admit("assistant/message")


def _verdict(version, lines):
    checker = Checker(version)
    checker.feed(lines)
    return checker.outcome()


@settings(max_examples=300)
@given(
    st.sampled_from([0, 7, 95, 990, 9_990, 99_000, 1_999_999]),
    st.integers(1, 2500),
    st.sampled_from(["", "", "drop", "change", "extend", "later"]),
    st.floats(0, 1, exclude_max=True),
)
def test_a_reply_cites_the_same_seqs_whether_they_are_decoded_or_only_compared(first, count, edit, where):
    cited, seq, at = list(range(first, first + count)), first + count, int(where * count)
    if edit == "drop":
        del cited[at]
    elif edit == "change":
        cited[at] += 10**7
    elif edit == "extend":
        cited.append(seq)
    elif edit == "later":
        seq += 1 + at
    row = _V0.decode(files.line(_REPLY | {"seq": seq, "sourceEventSeqs": cited}))
    assert spread(row.sourceEventSeqs, 10**8) == cited
    if not edit and count > 1:
        assert row.sourceEventSeqs == [(first, seq - 1)]


@pytest.mark.parametrize("version", faults.ALL)
@pytest.mark.parametrize("text", [7, None, ["a"], {"text": "a"}])
def test_a_text_that_is_not_decoded_must_still_be_a_string(version, text):
    conversation = Conversation("s", version).turn()
    conversation.find("user/message")["data"]["content"][0]["text"] = text
    assert codes_of(outcome_of(conversation)) == ["payload-invalid"]


@pytest.mark.parametrize("version", faults.ALL)
def test_a_reply_may_spell_its_text_otherwise_than_its_stream_does(version):
    conversation = Conversation("s", version)
    conversation.open_turn()
    conversation.reply("你好 there")
    conversation.close_turn()
    lines = [files.line(row) for row in conversation.rows]
    at = conversation.rows.index(conversation.find("assistant/message"))
    lines[at] = lines[at].replace("你好 there".encode(), rb"\u4f60\u597d there", 1)
    assert rb"\u4f60" in lines[at]
    assert _verdict(version, lines).findings == []


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_blanks_between_values_change_no_verdict(seed):
    rows, _ = mutants.mutant(seed, 0)
    spaced = [row if type(row) is bytes else json.dumps(row).encode() + b"\n" for row in rows]
    assert _verdict(0, spaced) == _verdict(0, map(files.line, rows))


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from(faults.ALL), st.integers(1, 3000))
def test_how_lines_are_grouped_changes_no_verdict(seed, version, size):
    lines = [files.line(row) for row in mutants.mutant(seed, version)[0]]
    checker = Checker(version)
    with mock.patch.object(groups, "_GROUP_BYTES", size):
        checker.feed_text(b"".join(lines))
    assert checker.outcome() == _verdict(version, io.BytesIO(b"".join(lines)))


def test_frames_are_found_alike_by_lengths_that_were_met_before():
    rows = Conversation("s", 0).turn().turn().rows
    parts = files.frames(rows, 1)
    data, ends = b"".join(parts), [0, *itertools.accumulate(map(len, parts))]
    for size in (len(data), *range(0, len(data), 7)):
        assert frames._run_end(data[:size]) == max(end for end in ends if end <= size)


def test_the_daemons_libraries_are_loaded_without_what_it_never_uses():
    script = (
        "import sys; from dshwatch.daemon import libraries; libraries.preload();"
        "from dshwatch.daemon import journal, schedule; journal.configure('info'); journal.log.info('said');"
        "schedule.Schedule(9, print).start();"
        "print(sys.get_lazy_imports(), [one for one in ('asyncio', 'ssl', 'rich') if sys.modules.get(one)])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "normal []\n" and "event='said'" in done.stderr


_POOL = """
import os, signal, sys
from dshwatch import errors, pool
pool.children.cores = lambda: 2
try:
    print(sorted(pool.map_files(eval(sys.argv[1]), {{str(n): 1000 for n in range(200)}}, 1)) == {expected})
except (errors.DshwatchError, ZeroDivisionError) as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
@pytest.mark.parametrize(
    ("work", "said"),
    [
        ("lambda name: name * 50_000", "True"),
        ("(signal.signal(signal.SIGCHLD, signal.SIG_IGN), lambda name: name * 50_000)[1]", "True"),
        ("lambda name: 1 // (int(name) - 77)", "by zero"),
        (f"lambda name: name == '77' and os.kill(os.getpid(), {int(signal.SIGTERM)})", "was killed"),
    ],
)
def test_workers_hand_over_every_result_and_every_failure(work, said):
    script = _POOL.format(expected="sorted((str(n), str(n) * 50_000) for n in range(200))")
    done = subprocess.run([sys.executable, "-c", script, work], capture_output=True, text=True)
    assert said in done.stdout, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
def test_a_worker_holds_none_of_our_files():
    work = "(held := open(sys.executable)) and (lambda _: os.path.exists(f'/proc/self/fd/{held.fileno()}'))"
    script = _POOL.format(expected="sorted((str(n), False) for n in range(200))")
    assert subprocess.check_output([sys.executable, "-c", script, work], text=True) == "True\n"


def test_a_repair_that_is_checked_by_workers_gives_the_same_log(tmp_path, monkeypatch):
    repaired = []
    for worthwhile in (10**9, 1):
        monkeypatch.setattr(candidate, "_WORTH_WORKERS", worthwhile)
        monkeypatch.setattr(children, "cores", lambda: 2)
        user, conversation = Inside(tmp_path / str(worthwhile)), Conversation("a", 4)
        conversation.open_turn().reply(call_ids=["unanswered"])
        path = user.write(conversation.close_turn().turn())
        user.run("repair", "a", "--now", expect=0)
        assert user.sessions()["a"]["severity"] == "healthy"
        repaired.append(path.read_bytes())
    assert repaired[0] == repaired[1]


@settings(max_examples=100)
@given(st.floats(0, 1, exclude_max=True))
def test_a_flipped_bit_is_found_in_either_half_of_a_log(tmp_path_factory, where):
    path = files.write_log(tmp_path_factory.mktemp("home"), Conversation("a", 4).turn().turn().rows)
    assert reads_cleanly(str(path))
    flip(path, int(where * path.stat().st_size))
    assert reads_cleanly(str(path)) == all(isinstance(one, Batch) for one in LogReader(str(path)).read())


def test_the_quick_end_of_a_command_keeps_its_code_its_output_its_threads_and_its_exit_handlers():
    script = """
import atexit, sys, threading
from dshwatch.cli import main

def command():
    atexit.register(print, "handler")
    threading.Timer(0.1, print, ["thread"]).start()
    print("unflushed", end=" ")
    return 3

main.main = command
sys.exit(main.run())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, "unflushed thread\nhandler\n", "")
