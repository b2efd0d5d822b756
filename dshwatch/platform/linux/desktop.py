"""Notifications over D-Bus, as freedesktop.org specifies them."""

import contextlib
import html
import itertools
import os
import queue
import threading
from typing import Any, NamedTuple

from jeepney import DBusAddress, DBusErrorResponse, HeaderFields, MatchRule, message_bus, new_method_call
from jeepney.io.threading import DBusRouter, ReceiveStopped, RouterClosed, open_dbus_connection
from jeepney.wrappers import unwrap_msg

from dshwatch.platform.notices import Desktop, Handle, NoDesktop, OnClick

_NAME = "org.freedesktop.Notifications"
_SERVER = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_NOBODY_THERE = ("org.freedesktop.DBus.Error.ServiceUnknown", "org.freedesktop.DBus.Error.Spawn.")


class _Shown(NamedTuple):
    server: str
    """Its unique name on the bus. A server that is restarted hands out the same numbers again."""
    number: int
    on_click: OnClick


def _open(bus: str) -> Any:
    """A connection whose reading thread ends without a traceback when the bus goes away, as at logout."""
    connection = open_dbus_connection(bus)
    receive = connection.receive

    def receive_until_closed() -> Any:
        try:
            return receive()
        except ConnectionError:
            raise ReceiveStopped from None

    connection.receive = receive_until_closed
    return connection


class FreeDesktop(Desktop):
    """The connection stays open, because clicks come back over it."""

    def __init__(self) -> None:
        self._router: Any = None
        self._connecting = threading.Lock()
        self._shown: dict[Handle, _Shown] = {}
        self._handles = itertools.count(1)
        self._signals: queue.Queue[Any] = queue.Queue()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def _connect(self, timeout: float) -> Any:
        runtime = os.environ.get("XDG_RUNTIME_DIR")
        bus = os.environ.get("DBUS_SESSION_BUS_ADDRESS") or (runtime and f"unix:path={runtime}/bus")
        if not bus:
            raise NoDesktop("there is no session bus")
        try:
            router = DBusRouter(_open(bus))
        except (FileNotFoundError, ConnectionRefusedError, RuntimeError) as error:
            raise NoDesktop(f"there is no session bus at {bus}") from error
        self._router, rule = router, MatchRule(type="signal", interface=_NAME)
        router.filter(rule, queue=self._signals)
        router.send_and_get_reply(message_bus.AddMatch(rule), timeout=timeout)
        if not self._listener.is_alive():
            self._listener.start()
        return router

    def _disconnect(self) -> None:
        router, self._router = self._router, None
        self._shown.clear()
        if router:
            with contextlib.suppress(OSError):
                router.close()
            router.conn.close()

    def _call(self, message: Any, timeout: float) -> Any:
        with self._connecting:
            if self._router:
                try:
                    return self._router.send_and_get_reply(message, timeout=timeout)
                except ConnectionError, RouterClosed:  # the user has logged out and in again
                    self._disconnect()
            return self._connect(timeout).send_and_get_reply(message, timeout=timeout)

    def show(self, summary: str, body: str, urgent: bool, on_click: OnClick, timeout: float) -> Handle:
        actions = ["default", "Open"] if on_click else []
        hints = {"urgency": ("y", 2 if urgent else 1)}
        icon = "dialog-warning" if urgent else "dialog-information"
        arguments = ("dshwatch", 0, icon, summary, html.escape(body, quote=False), actions, hints, -1)
        reply = self._call(new_method_call(_SERVER, "Notify", "susssasa{sv}i", arguments), timeout)
        try:
            (number,) = unwrap_msg(reply)
        except DBusErrorResponse as error:
            if error.name.startswith(_NOBODY_THERE):
                raise NoDesktop("no program shows notifications") from error
            raise
        handle = next(self._handles)
        self._shown[handle] = _Shown(reply.header.fields[HeaderFields.sender], number, on_click)
        return handle

    def withdraw(self, handle: Handle) -> None:
        if (shown := self._shown.pop(handle, None)) and (router := self._router):
            server = DBusAddress(_SERVER.object_path, shown.server, _NAME)
            with contextlib.suppress(OSError, RouterClosed):
                router.send(new_method_call(server, "CloseNotification", "u", (shown.number,)))

    def _listen(self) -> None:
        while True:
            signal = self._signals.get()
            member, sender = (
                signal.header.fields.get(one) for one in (HeaderFields.member, HeaderFields.sender)
            )
            for handle, shown in list(self._shown.items()):
                if (shown.server, (shown.number,)) != (sender, signal.body[:1]):
                    continue
                if member == "NotificationClosed":
                    self._shown.pop(handle, None)
                elif member == "ActionInvoked" and shown.on_click:
                    threading.Thread(target=shown.on_click, daemon=True).start()
