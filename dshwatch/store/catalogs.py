"""Compares each subagent with what its parent recorded of it, as the migration of an old parent does."""

from msgspec import Struct

from dshwatch.home.layout import Listing
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Child, Outcome
from dshwatch.scan.entries import Entry
from dshwatch.scan.report import Check
from dshwatch.store.checks import store_check
from dshwatch.store.strays import entry_of
from dshwatch.store.twins import is_hidden


class Conflict(Struct):
    parent_log: str
    parent: Outcome
    recorded: Child
    child_log: str
    child: Outcome

    @property
    def in_time(self) -> bool:
        return self.child.created_at != self.recorded.created_at

    @property
    def in_role(self) -> bool:
        return self.child.role not in (None, self.recorded.role)

    def check(self) -> Check:
        what = "start time" if self.in_time else "label or mode"
        detail = f"the subagent {self.child.id} of {self.parent.id} has another {what}"
        check = store_check(Code.CATALOG_MISMATCH, "repairable", self.child_log, detail)
        check.seqs, check.upgrade_only = [self.recorded.seq], True
        return check


def find_conflicts(listing: Listing, entries: dict[str, Entry]) -> list[Conflict]:
    parents = {log: entry.outcome for log, entry in entries.items() if entry.outcome.children}
    logs = {folder.id: folder.log for folder in listing.folders.values()} if parents else {}
    conflicts = []
    for parent_log, parent in parents.items():
        for recorded in parent.children if logs.get(parent.id or "") == parent_log else ():
            if log := logs.get(recorded.id):
                child = entry_of(log, entries).outcome
                is_its_child = child.subagent and (child.id, child.parent) == (recorded.id, parent.id)
                conflict = Conflict(parent_log, parent, recorded, log, child)
                if is_its_child and not is_hidden(child) and (conflict.in_time or conflict.in_role):
                    conflicts.append(conflict)
    return conflicts
