"""Retries and withdrawals of notifications, and the daemon's clock."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
import structlog

from dshwatch.daemon.notices import TOPICS, Item, Notice
from dshwatch.daemon.outbox import Outbox
from dshwatch.daemon.schedule import SWEEP, Schedule
from dshwatch.index import Index
from dshwatch.platform.notices import NoDesktop
from tests.support.user import wait_for


class Recorder:
    def __init__(self, name, error=None):
        self.name, self.error, self.tries, self.shown, self.withdrawn = name, error, 0, [], []

    def deliver(self, notice):
        self.tries += 1
        if self.error:
            raise self.error
        self.shown.append([item.key for item in notice.items])
        return len(self.shown)

    def withdraw(self, handle):
        self.withdrawn.append(handle)


class Post:
    def __init__(self, folder, *notifiers):
        self.now = 0.0
        self.outbox = Outbox(list(notifiers), Index(folder), lambda: None, lambda: self.now)

    def send(self, *keys, topic="poisoned"):
        self.outbox.send(notice(*keys, topic=topic))

    def after(self, seconds):
        """Return how long the next retry is away."""
        self.now += seconds
        self.outbox.work()
        wait_for(lambda: (self.outbox.work(), not any(line.under_way for line in self.outbox._lines))[1])
        return (due := self.outbox.work()) and due - self.now


def notice(*keys, topic="poisoned"):
    items = [
        Item(topic=topic, key=key, name="A session", line=key, step=f"mend {key}", facts={}) for key in keys
    ]
    return Notice(items, "look at all", {})


def test_each_notifier_is_retried_on_its_own_ever_more_rarely_and_no_desktop_is_no_complaint(tmp_path):
    desktop, command = Recorder("desktop", NoDesktop("none")), Recorder("command")
    post = Post(tmp_path, desktop, command)
    with structlog.testing.capture_logs() as logged:
        post.send("a")
        waits = [post.after(0)]
        for _ in range(4):
            waits.append(post.after(waits[-1]))
    assert waits[0] <= 10 and waits == sorted(set(waits)) and desktop.tries == 5
    assert not [line for line in logged if line["log_level"] in ("warning", "error")]
    desktop.error = None
    assert post.after(waits[-1]) is None
    assert desktop.shown == command.shown == [["a"]]


def test_what_is_mended_is_dropped_or_withdrawn(tmp_path):
    late, prompt = Recorder("late", OSError("down")), Recorder("prompt")
    post = Post(tmp_path, late, prompt)
    post.send("a", "b")
    post.send("c")
    post.after(0)
    post.outbox.retract({"a", "c"})
    late.error = None
    post.after(60)
    assert late.shown == [["b"]] and wait_for(lambda: prompt.withdrawn) == [2]
    post.outbox.retract({"b"})
    wait_for(lambda: (late.withdrawn, prompt.withdrawn) == ([1], [2, 1]))


def test_a_restart_goes_on_with_what_is_not_too_old(tmp_path, monkeypatch):
    post = Post(tmp_path, Recorder("command", OSError("down")))
    post.send("a")
    post.send("job", topic="done")
    post.after(0)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 7200)
    post = Post(tmp_path, command := Recorder("command"))
    post.after(60)
    assert not command.tries
    post.outbox.resume()
    post.after(0)
    assert command.shown == [["a"]]


@pytest.mark.parametrize("topic", TOPICS)
def test_a_notice_is_short_and_has_one_next_step(topic):
    one, many = notice("a", topic=topic), notice(*"abcdefg", topic=topic)
    assert "{" not in one.summary + many.summary
    assert one.body().split("\n") == [TOPICS[topic].typing, "mend a", "a"]
    assert many.body().split("\n") == [TOPICS[topic].typing, "look at all", *"abcde", "and 2 more"]


def test_ticks_and_sweeps_go_on_after_the_clock_is_set_back(monkeypatch):
    swept = threading.Event()
    schedule = Schedule(600, lambda name: name == SWEEP and swept.set())
    schedule.start()
    try:
        for job in schedule._scheduler.get_jobs():  # as they stand once the clock has lost an hour
            job.modify(next_run_time=datetime.now(UTC) + timedelta(hours=1))
        then = time.time
        monkeypatch.setattr(time, "time", lambda: then() - 3600)
        schedule.next_tick = time.monotonic()
        assert schedule.ticks() and not schedule.ticks() and swept.wait(20)
    finally:
        schedule.stop()
