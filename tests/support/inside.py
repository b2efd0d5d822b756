"""A user whose commands run inside the test's own process, which is many times quicker than starting one."""

import contextlib
import gc
import io
import os
import signal
import subprocess
import sys
from unittest import mock

from dshwatch.cli.main import main
from dshwatch.history import backups, timeline
from dshwatch.home import processes
from dshwatch.platform import processes as all_processes
from tests.support import files
from tests.support.user import User, assert_no_failure


class Inside(User):
    harnesses = ()
    """What the guard finds running. It does not look at the machine's processes."""

    def run(self, *words, expect=None, input="", check=True):
        streams = [io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (input.encode(), b"", b"")]
        backups._catalogues.clear()  # a new process knows nothing
        timeline._known.clear()
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(os, "environ", self.env))
            stack.enter_context(mock.patch.object(processes, "harnesses", lambda home: list(self.harnesses)))
            stack.enter_context(mock.patch.object(processes, "any_harness_among", bool))
            stack.enter_context(
                mock.patch.object(all_processes, "pids", lambda: {one.pid for one in self.harnesses})
            )
            for name, stream in zip(("stdin", "stdout", "stderr"), streams, strict=True):
                stack.enter_context(mock.patch.object(sys, name, stream))
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            stack.callback(gc.set_threshold, *gc.get_threshold())
            code = main([str(word) for word in words])
        out, err = (stream.detach().getvalue().decode() for stream in streams[1:])
        if check:
            assert_no_failure(out + err)
        assert expect in (None, code), f"exit {code}: {out}{err}"
        return subprocess.CompletedProcess(words, code, out, err)


def grow(conversation, path, *turn):
    """Append one more turn, as the harness would."""
    known = len(conversation.rows)
    files.append(path, files.frame(conversation.turn(*turn).rows[known:]))


_listeners = []


def _tell(event, args):
    if _listeners and not _listeners[0].busy:
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in _WRITES:
            _listeners[0](args[0])


_WRITES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.symlink"}
sys.addaudithook(_tell)


@contextlib.contextmanager
def before_each_write(action):
    """Calls `action` with the path or descriptor of what is about to be written, synced, moved or removed."""

    def listener(target):
        listener.busy = True
        try:
            action(target)
        finally:
            listener.busy = False

    listener.busy = False
    _listeners.append(listener)
    try:
        with mock.patch.object(os, "fsync", listener):
            yield
    finally:
        _listeners.clear()
