"""Starting at logon and desktop notifications on Linux, and the supervisor that other systems use."""

import queue
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dshwatch import jsontext
from dshwatch.platform import supervisor
from dshwatch.platform.autostart import Plan, Service
from dshwatch.platform.linux.autostart import UserUnit, render
from dshwatch.platform.linux.desktop import FreeDesktop
from dshwatch.platform.notices import NoDesktop


def assert_systemd_accepts(user, units):
    if shutil.which("systemd-analyze"):
        verify = ["systemd-analyze", "--user", "--recursive-errors=no", "verify", *units]
        done = subprocess.run(verify, env=user.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_each_home_gets_a_unit_that_systemd_accepts(user):
    calls, units = user.root / "calls", user.root / "config/systemd/user"
    user.fake("systemctl", f'echo "$@" >> {calls}')
    user.fake("dsh", "")
    second = user.root / 'other "100%" $HOME'
    for home in (user.home, second, user.home):
        said = user.run("--home", home, "service", "install", expect=0).stdout
    assert all(part in said for part in ("/mirror", "14 days", "enabled = false", str(user.config)))
    text = (units / "dshwatch.service").read_text()
    assert f'"--home" "{user.home}" "--dsh" "{user.root}/bin/dsh" "daemon"' in text
    assert len(list(units.iterdir())) == 2 and "--user enable dshwatch.service" in calls.read_text()
    assert_systemd_accepts(user, units.iterdir())
    user.fake("systemctl", "echo no user manager >&2; exit 1")
    assert "no user manager" in user.run("--home", second, "service", "uninstall", expect=0).stderr
    assert [path.name for path in units.iterdir()] == ["dshwatch.service"]


@pytest.mark.parametrize("folder", ["O'Brien", "a $b 会话"])
def test_the_unit_may_run_a_program_with_any_path(user, monkeypatch, folder):
    user.fake("systemctl", "")
    for name in ("PATH", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, user.env[name])
    (user.root / folder).mkdir()
    (python := user.root / folder / "python").symlink_to(sys.executable)
    unit = UserUnit(Service("home", user.root))
    unit.install(Plan([str(python), "daemon"], {"PATH": str(python.parent)}))
    assert f'"{str(python).replace("$", "$$")}" "daemon"' in Path(unit.entry).read_text()
    assert_systemd_accepts(user, [unit.entry])


def test_the_shipped_unit_is_current():
    shipped = (Path(__file__).parents[1] / "systemd/dshwatch.service").read_text()
    assert shipped.endswith(render("%h/.local/bin/dshwatch daemon", {}))


def test_the_supervisor_restarts_a_crash_but_not_a_wrong_config_and_bounds_the_log(tmp_path, monkeypatch):
    script = 'echo >> "$RUNS"; yes chatter | head -c 9000; [ "$(wc -l < "$RUNS")" = 3 ] && exit 2; kill -9 $$'
    plan = Plan(["sh", "-c", script], {"RUNS": str(tmp_path / "runs")})
    (tmp_path / "service.json").write_bytes(jsontext.dumps(plan))
    monkeypatch.setattr(supervisor, "LOG_BYTES", 10_000)
    monkeypatch.setattr(supervisor, "_FIRST_PAUSE", 0)
    supervisor.supervise(tmp_path)
    logs = [path.read_text() for path in tmp_path.glob("daemon.log*")]
    assert (tmp_path / "runs").read_text() == "\n" * 3 and "exit code -9" in "".join(logs)
    assert len(logs) == 2 and all(len(log) <= 10_000 for log in logs)


@pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="needs dbus-daemon")
def test_a_notification_waits_for_a_desktop_stays_text_reports_its_click_and_is_withdrawn(user, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    from jeepney import DBusAddress, HeaderFields, message_bus, new_method_return, new_signal
    from jeepney.io.blocking import open_dbus_connection

    name, address = "org.freedesktop.Notifications", f"unix:path={user.root}/bus"
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
    desktop, clicks = FreeDesktop(), queue.Queue()

    def show():
        return desktop.show("summary", "<b>会话 & more", True, lambda: clicks.put("click"), 20)

    def next_call(server, member):
        while (call := server.receive(timeout=20)).header.fields.get(HeaderFields.member) != member:
            pass
        return call

    with pytest.raises(NoDesktop):
        show()
    rules = '<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>'
    (config := user.root / "bus.conf").write_text(  # the usual one would start the machine's own notifier
        f'<busconfig><listen>{address}</listen><policy context="default">{rules}</policy></busconfig>'
    )
    command = ["dbus-daemon", f"--config-file={config}", "--nofork", "--print-address"]
    for _ in range(2):  # the user logs out and in again
        with subprocess.Popen(command, stdout=subprocess.PIPE) as bus, ThreadPoolExecutor() as pool:
            try:
                bus.stdout.readline()
                with pytest.raises(NoDesktop):
                    show()
                with open_dbus_connection(address) as server:
                    server.send_and_get_reply(message_bus.RequestName(name))
                    showing = pool.submit(show)
                    call = next_call(server, "Notify")
                    server.send(new_method_return(call, "u", (7,)))
                    assert call.body[4] == "&lt;b&gt;会话 &amp; more"
                    handle, source = (
                        showing.result(),
                        DBusAddress("/org/freedesktop/Notifications", interface=name),
                    )
                    server.send(new_signal(source, "ActionInvoked", "us", (7, "default")))
                    assert clicks.get(timeout=20)
                    desktop.withdraw(handle)
                    assert next_call(server, "CloseNotification").body == (7,)
            finally:
                bus.terminate()
