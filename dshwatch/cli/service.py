"""service install and service uninstall."""

import os
import time
from argparse import Namespace

from dshwatch.cli.output import invocation, say, suggest, warn
from dshwatch.harness.releases import find_program
from dshwatch.platform import files, locks
from dshwatch.platform.autostart import Plan, Supervised, Trouble
from dshwatch.settings import Settings

_PASSED_ON = ("PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
_START_SECONDS = 30


def _plan(settings: Settings) -> Plan:
    program = None if "--dsh" in settings.flags else find_program(settings)
    words = settings.command(*(("--dsh", program) if program else ()), "daemon")
    return Plan(words, {name: os.environ[name] for name in _PASSED_ON if os.environ.get(name)})


def _wait_for_daemon(settings: Settings, earlier: int | None) -> int | None:
    """The pid of the daemon that watches this home once the service has had time to start."""
    deadline, supervised = time.monotonic() + _START_SECONDS, False
    while (pid := locks.holder(settings.state / "daemon.lock")) in (None, earlier):
        supervisor = locks.holder(settings.state / Supervised.LOCK)
        if time.monotonic() > deadline or (supervised and not supervisor):
            break
        supervised = bool(supervisor)
        time.sleep(0.05)
    return pid


def _describe_mirror(settings: Settings) -> None:
    mirror = settings.config.mirror
    if not mirror.enabled:
        say(f"The mirror is turned off in {settings.config_file}, so what is lost cannot be restored.")
        return
    say(f"It keeps a mirror, a private copy of every session, in {settings.state / 'mirror'}")
    say(
        f"What is deleted, cut or rewritten stays there for {mirror.keep_days:g} days. "
        f"To turn the mirror off, put these lines in {settings.config_file}, and install the service again:"
    )
    say("[mirror]", 2)
    say("enabled = false", 2)


def install(settings: Settings, args: Namespace) -> int:
    if not files.is_folder(settings.home.sessions):
        warn(f"{settings.home.sessions} does not exist yet; the daemon will wait for it")
    service, earlier, code = settings.service(), locks.holder(settings.state / "daemon.lock"), 0
    try:
        service.install(_plan(settings))
    except Trouble as trouble:
        say(f"Wrote {service.entry}", wrap=False)
        warn(f"it is not running, because {trouble}")
        if service.start_command:
            say(f"Start it with: {service.start_command}", wrap=False)
    else:
        say(f"Wrote {service.entry}", wrap=False)
        # systemd has waited for the daemon to be ready. The others only start the supervisor.
        pid = _wait_for_daemon(settings, earlier) if isinstance(service, Supervised) else -1
        if pid is None:
            warn(f"the daemon did not start; its log says why: {service.log}")
            code = 4
        elif pid == earlier:
            say(f"Your own daemon (pid {pid}) is watching already. The service starts at the next logon.")
        else:
            say(f"It is running, and starts at each logon. Its log: {service.log}", wrap=False)
    _describe_mirror(settings)
    suggest(f"see how things are: {invocation(args)} status")
    return code


def uninstall(settings: Settings, args: Namespace) -> int:
    service = settings.service()
    if not service.installed:
        say("No service is installed for this home.")
        return 0
    try:
        service.uninstall()
    except Trouble as trouble:
        warn(f"it may still be running, because {trouble}")
    say(f"Removed {service.entry}", wrap=False)
    say(f"The mirror and the backups stay in {settings.state}", wrap=False)
    return 0
