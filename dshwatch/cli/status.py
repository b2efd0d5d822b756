"""status."""

from argparse import Namespace
from collections import Counter

from dshwatch.api import actions
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.grouping import store_problems
from dshwatch.api.status import Status, status
from dshwatch.cli.output import LABEL, emit, invocation, offer, progress_bar, say, suggest
from dshwatch.settings import Settings
from dshwatch.text import plural, size
lazy from dshwatch.home.discovery import other_homes


def _say_mirror(found: Status, args: Namespace) -> None:
    mirror, total = found.mirror, sum(found.counts.values())
    if not mirror.enabled:
        say("turned off in the config", label="mirror")
    else:
        stale = (
            "" if found.daemon.running else ", as they were when the daemon last ran" * bool(mirror.protected)
        )
        say(f"protects {min(mirror.protected, total)} of {plural(total, 'session')}{stale}", label="mirror")
    for remark in filter(None, (mirror.paused and f"paused: {mirror.paused}", mirror.damaged)):
        say(remark, LABEL)
    if found.deleted:
        command = invocation(args, "list", "--deleted")
        say(f"{plural(found.deleted, 'deleted session')} can be restored: {command}", LABEL, wrap=False)


def _render(found: Status, settings: Settings, args: Namespace) -> None:
    say(found.health)
    say(found.home, label="home", wrap=False)
    if not settings.home_was_named:
        for other in other_homes(settings.home.root):
            say(f"there is another, for --home: {other}", LABEL, wrap=False)
    problems = store_problems(found.store)
    with_logs = found.store.severity != "healthy" and not problems
    say(found.store.severity + "; mending the broken sessions clears that" * with_logs, label="store")
    for checks in problems[:3]:
        say(f"{checks[0].code}: {checks[0].message}", LABEL)
    daemon, harness, disk = found.daemon, found.harness, found.disk
    idle = f"not running; to start it, run: {invocation(args, 'service', 'install')}"
    say(f"running (pid {daemon.pid})" if daemon.running else idle, label="daemon")
    if daemon.log:
        say(f"its log: {daemon.log}", LABEL, wrap=False)
    absent = f"unknown: {harness.unknown}" if harness.unknown else "not running"
    say("running: " + "; ".join(harness.processes) if harness.running else absent, label="harness")
    _say_mirror(found, args)
    say(f"home {size(disk.home)}, mirror {size(disk.mirror)}, backups {size(disk.backups)}", label="disk")
    say(found.validator, label="validator")
    say(found.state, label="state", wrap=False)
    if found.jobs:
        kinds = Counter(job.kind for job in found.jobs)
        say(", ".join(f"{count} {kind}" for kind, count in kinds.items()), label="pending")


def show_status(settings: Settings, args: Namespace) -> int:
    with progress_bar() as progress:
        diagnosis = Diagnosis(settings, progress)
        diagnosis.require_home()
        found = status(diagnosis)
    if args.json:
        emit(found)
        return 0
    _render(found, settings, args)
    if found.jobs:
        words = ("run-pending", "--wait") if found.harness.running else ("run-pending",)
        suggest(f"{'run this, and quit the harness' if words[1:] else 'run'}: {invocation(args, *words)}")
    else:
        offer(actions.for_report(diagnosis.report())[:1], args)
    return 0
