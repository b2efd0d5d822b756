"""Notifications from an icon in the notification area, which Windows 10 and later show as toasts.

Unlike WinRT's toasts these need no registered app, report a click to us, and are never read as markup.
"""

import atexit
import ctypes
import itertools
import sys
import threading
from concurrent.futures import Future
from ctypes import wintypes

from dshwatch.platform.notices import Desktop, Handle, NoDesktop, OnClick
from dshwatch.platform.windows import api

assert sys.platform == "win32"

_ADD, _DELETE = 0, 2
_HAS_MESSAGE, _HAS_ICON, _HAS_TIP, _HAS_TEXT = 0x1, 0x2, 0x4, 0x10
_INFORMATION, _WARNING = 1, 2
_STOCK_ICONS = {_INFORMATION: 32516, _WARNING: 32515}
_ICON_EVENT = 0x8001
_CLICKS = (0x202, 0x405)
"""On the icon, and on the notification."""
_RIGHT_CLICK, _TIMED_OUT = 0x205, 0x404
_MOST_ICONS = 3
_WINDOW_PROCEDURE = -4

_Procedure = ctypes.WINFUNCTYPE(
    ctypes.c_ssize_t, wintypes.HWND, wintypes.UINT, wintypes.WPARAM, wintypes.LPARAM
)
_NotifyIcon = api.function("shell32", "Shell_NotifyIconW", "dp>b")
_DefaultProcedure = api.function("user32", "DefWindowProcW", "pdpn>n")


class _Icon(ctypes.Structure):
    """NOTIFYICONDATAW."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("window", wintypes.HWND),
        ("number", wintypes.UINT),
        ("flags", wintypes.UINT),
        ("message", wintypes.UINT),
        ("icon", wintypes.HICON),
        ("tip", wintypes.WCHAR * 128),
        ("state", wintypes.DWORD * 2),
        ("body", wintypes.WCHAR * 256),
        ("version", wintypes.UINT),
        ("summary", wintypes.WCHAR * 64),
        ("kind", wintypes.DWORD),
        ("guid", wintypes.DWORD * 4),
        ("large_icon", wintypes.HICON),
    )


def _fit(text: str, units: int) -> str:
    """At most that many UTF-16 units, with no character cut in half."""
    data = text.encode("utf-16-le")
    return text if len(data) <= units * 2 else data[: units * 2 - 2].decode("utf-16-le", "ignore") + "…"


class NotificationArea(Desktop):
    """Each notification has an icon, which stays until it is clicked or withdrawn if there is more to do."""

    def __init__(self) -> None:
        self._handles = itertools.count(1)
        self._shown: dict[Handle, OnClick] = {}
        self._window: Future[int] = Future()
        threading.Thread(target=self._listen, daemon=True).start()
        atexit.register(self._keep_newest, 0)

    def _listen(self) -> None:
        """Clicks come to a window, which is never shown, on the thread that made it."""
        create = api.function("user32", "CreateWindowExW", "dssdiiiipppp>p")
        window = create(0, "STATIC", "dshwatch", 0, 0, 0, 0, 0, None, None, None, None)
        if not window:
            self._window.set_exception(NoDesktop("no window can be opened"))
            return
        procedure = _Procedure(self._handle)
        setter = "SetWindowLongPtrW" if sys.maxsize > 2**32 else "SetWindowLongW"
        api.function("user32", setter, "pip>n")(window, _WINDOW_PROCEDURE, procedure)
        self._window.set_result(window)
        get, dispatch = (
            api.function("user32", "GetMessageW", "ppdd>i"),
            api.function("user32", "DispatchMessageW", "p>n"),
        )
        message = wintypes.MSG()
        while get(ctypes.byref(message), None, 0, 0) > 0:
            dispatch(ctypes.byref(message))

    def _handle(self, window: int, message: int, handle: int, event: int) -> int:
        if message != _ICON_EVENT:
            return int(_DefaultProcedure(window, message, handle, event))
        on_click = self._shown.get(handle)
        if event in _CLICKS and on_click:
            threading.Thread(target=on_click, daemon=True).start()
        if event in (*_CLICKS, _RIGHT_CLICK) or (event == _TIMED_OUT and not on_click):
            self.withdraw(handle)
        return 0

    def _icon(self, handle: Handle, **members: object) -> _Icon:
        return _Icon(ctypes.sizeof(_Icon), self._window.result(), handle, **members)

    def show(self, summary: str, body: str, urgent: bool, on_click: OnClick, timeout: float) -> Handle:
        handle, kind = next(self._handles), _WARNING if urgent else _INFORMATION
        icon = self._icon(
            handle,
            flags=_HAS_MESSAGE | _HAS_ICON | _HAS_TIP | _HAS_TEXT,
            message=_ICON_EVENT,
            icon=api.function("user32", "LoadIconW", "pp>p")(None, _STOCK_ICONS[kind]),
            tip=_fit(f"dshwatch: {summary}", 127),
            summary=_fit(summary, 63),
            body=_fit(body or summary, 255),
            kind=kind,
        )
        self._shown[handle] = on_click
        if not _NotifyIcon(_ADD, ctypes.byref(icon)):
            self.withdraw(handle)
            raise NoDesktop("the taskbar is not up")
        self._keep_newest(_MOST_ICONS)
        return handle

    def _keep_newest(self, count: int) -> None:
        for handle in sorted(self._shown, reverse=True)[count:]:
            self.withdraw(handle)

    def withdraw(self, handle: Handle) -> None:
        if self._shown.pop(handle, False) is not False:
            _NotifyIcon(_DELETE, ctypes.byref(self._icon(handle)))
