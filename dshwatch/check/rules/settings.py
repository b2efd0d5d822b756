"""From v3 these payloads are not checked on loading, but the last of each is used in the next turn."""

from msgspec import UNSET

from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Unknown

_SANDBOX_MODES = (None, "read-only", "workspace-write", "danger-full-access")


class Settings(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._unusable: dict[str, tuple[Place, str]] = {}
        self._subagent = False

    def handlers(self) -> Handlers:
        handlers: Handlers = {
            "sandbox/mode": self._sandbox,
            "working-directory/change": self._directory,
            "request/header": self._tools,
            "subagent/descriptor": self._descriptor,
            "turn/end": self._turn_end,
        }
        return handlers if self.version > 2 else {}

    def _set(self, row: Row, usable: bool, novel: str = "") -> None:
        if usable:
            self._unusable.pop(row.type, None)
        else:
            self._unusable[row.type] = self.ledger.here, novel

    def _sandbox(self, row: Row) -> None:
        mode = row.data.get("mode") if type(row.data) is dict else None
        self._set(row, mode in _SANDBOX_MODES, f"sandbox mode {mode[:60]}" if type(mode) is str else "")

    def _directory(self, row: Row) -> None:
        folder = row.data.get("cwd") if type(row.data) is dict else None
        self._set(row, folder is None or (type(folder) is str and folder.strip() != ""))

    def _tools(self, row: Row) -> None:
        self._set(row, all(type(tool.name) is str and tool.name for tool in row.data.header.tools or ()))

    def _descriptor(self, row: Row) -> None:
        self._subagent = True

    def _turn_end(self, row: Row) -> None:
        if self._subagent and row.data.reason in (None, UNSET):
            self.report(Code.PAYLOAD_INVALID, "turn/end: data.reason is missing")

    def conclude(self, ledger: Ledger) -> None:
        for kind, (place, novel) in self._unusable.items():
            ledger.report(
                Code.SETTING_INVALID, kind, at=place, unknown=Unknown("use", novel) if novel else None
            )
