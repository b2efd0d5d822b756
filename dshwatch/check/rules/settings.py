"""The settings in force. An open format does not check them on loading, but the next turn uses them."""

from dshwatch.check.ledger import Ledger, Place
from dshwatch.check.rules.base import Handlers, Row, Rules, member
from dshwatch.formats.additions import CHANGES_FOLDER
from dshwatch.problems.findings import Outcome, Unknown
from dshwatch.problems.variants import Variant

_SANDBOX_MODES = (None, "read-only", "workspace-write", "danger-full-access")


class Settings(Rules):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._unusable: dict[Variant, tuple[Place, Unknown | None]] = {}
        self._folder: str | None = None
        self._preset: str | None = None

    def handlers(self) -> Handlers:
        checked: Handlers = {
            "sandbox/mode": self._sandbox,
            "request/header": self._tools,
            **dict.fromkeys(CHANGES_FOLDER, self._directory),
        }
        return {"agent-preset/selected": self._select} | ({} if self.traits.closed_payloads else checked)

    def _set(self, setting: Variant, usable: bool, unknown: Unknown | None = None) -> None:
        if usable:
            self._unusable.pop(setting, None)
        else:
            self._unusable[setting] = self.ledger.here, unknown

    def _sandbox(self, row: Row) -> None:
        mode = row.data.get("mode") if type(row.data) is dict else None
        unknown = Unknown("use", f"sandbox mode {mode[:60]}") if type(mode) is str else None
        self._set(Variant.BAD_SANDBOX, mode in _SANDBOX_MODES, unknown)

    def _directory(self, row: Row) -> None:
        folder = row.data.get("cwd") if type(row.data) is dict else None
        self._folder = folder if type(folder) is str and folder.strip() else None
        self._set(Variant.BAD_FOLDER, self._folder == folder)

    def _tools(self, row: Row) -> None:
        tools = row.data.header.tools or ()
        self._set(Variant.BAD_TOOL, all(type(tool.name) is str and tool.name for tool in tools))

    def _select(self, row: Row) -> None:
        preset = member(row.data, "agentPreset")
        self._preset = preset if type(preset) is str else None

    def conclude(self, ledger: Ledger) -> None:
        for setting, (place, unknown) in self._unusable.items():
            ledger.report(setting, at=place, unknown=unknown, only_in_use=True)

    def describe(self, outcome: Outcome) -> None:
        outcome.folder = self._folder or outcome.folder
        outcome.preset = self._preset or outcome.preset
