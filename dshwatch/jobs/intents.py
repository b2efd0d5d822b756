"""The kinds of job. A job names an intent, and is planned afresh when it runs.

The kind `K` is prepared by `prepare` in `jobs/kinds/K.py`.
"""

from typing import ClassVar, Literal

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.config import CacheConfig
from dshwatch.history import audit
from dshwatch.history.places import Roots
from dshwatch.text import plural

State = Literal["pending", "done", "incomplete", "unchanged", "dropped", "cancelled", "refused", "failed"]
"""`incomplete` made a part of its changes, and `dropped` found its session deleted."""
WHOLE_TARGETS = ("store", "cache")


class Job(Struct, kw_only=True, rename="camel", tag_field="kind"):
    goes_back: ClassVar[bool] = False
    """It returns to an earlier state, so the daemon leaves its target alone until that changes."""
    clears_hold: ClassVar[bool] = False
    """The daemon queues such jobs too. Once one has succeeded, it may do so again for that target."""
    mends_one_log: ClassVar[bool] = False
    """Such jobs do not depend on each other, and share a start of the installed harness."""
    slow_to_prepare: ClassVar[bool] = False
    """Its `prepare` takes a fourth argument, which it tells the share that is done."""
    brings_back: ClassVar[bool] = False
    """It can run when the whole home is gone."""

    target: str = "store"
    """A session's folder, or `store` or `cache`."""
    session: str | None = None
    by_daemon: bool = False
    id: int = 0
    state: State = "pending"
    queued: str = field(default_factory=audit.now)
    message: str = ""
    backup: str | None = None
    """The backup that it made."""
    roots: Roots | None = None
    """Those that it was queued for. The queue fills this in."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def name(self) -> str:
        return f"{self.kind} {self.session or f'the {self.target}'}"

    @property
    def variant(self) -> str:
        """What tells it from other jobs of its kind and target. A pending twin is replaced."""
        return ""

    @property
    def move(self) -> audit.Move | None:
        """What older copies of its sessions must follow when they are put back."""
        return None

    @property
    def fell_short(self) -> bool:
        """It did not do what was asked, so the command exits non-zero."""
        return self.state in ("refused", "failed", "incomplete") or (
            self.state == "dropped" and self.goes_back
        )


class Repair(Job, kw_only=True, tag="repair"):
    mends_one_log = clears_hold = True

    for_upgrade: bool = False
    ignorable: list[str] = field(default_factory=list)


class Salvage(Job, kw_only=True, tag="salvage"):
    mends_one_log = clears_hold = True
    for_upgrade: ClassVar[bool] = True
    ignorable: ClassVar[tuple[str, ...]] = ()


class Hide(Job, kw_only=True, tag="hide"):
    mends_one_log = True

    seqs: list[int] = field(default_factory=list)
    from_turn: int | None = None
    fingerprints: list[str] = field(default_factory=list)
    """Of the messages that the user chose, since a repair in between can shift their seqs."""

    @property
    def variant(self) -> str:
        return jsontext.dumps([self.seqs, self.from_turn]).decode()


class GoingBack(Job, kw_only=True):
    goes_back = brings_back = True

    source: str = ""
    """The copy to restore, or the backup of the job to undo."""
    force: bool = False
    seen: list[str] | None = None
    """With `force`: digests of the work that the user agreed to lose. Format 1 has none."""


class Restore(GoingBack, kw_only=True, tag="restore"):
    deleted: bool = False
    """The session was gone when the user asked, so bringing it back is what they meant."""
    new_id: str = ""
    """With one, the copy becomes a session of its own."""

    @property
    def name(self) -> str:
        return f"restore {self.session}" + (f" as {self.new_id}" if self.new_id else "")

    @property
    def variant(self) -> str:
        return self.source if self.new_id else ""


class RestoreAll(Job, kw_only=True, tag="restore-all"):
    brings_back = slow_to_prepare = True

    sessions: list[str] = field(default_factory=list)
    """Those that were missing or cut when the user asked."""

    @property
    def name(self) -> str:
        return f"restore {plural(len(self.sessions), 'session') if self.sessions else 'missing files'}"


class Undo(GoingBack, kw_only=True, tag="undo"):
    @property
    def name(self) -> str:
        return f"undo {self.session or 'in the store'}"

    @property
    def variant(self) -> str:
        return self.source


class StoreRepair(Job, kw_only=True, tag="store"):
    clears_hold = True

    convert: bool = False
    """Also bring a store that is wholly in the wrong encoding to the right one."""
    keep: str = ""
    """Of diverged copies of a session, the one that the user chose."""

    @property
    def name(self) -> str:
        return "repair the store"

    @property
    def variant(self) -> str:
        return f"{self.keep}{' convert' * self.convert}"


class Reclaim(Job, kw_only=True, tag="reclaim"):
    clears_hold = True

    target: str = "cache"
    cache: CacheConfig | None = None


class Rebind(Job, kw_only=True, tag="rebind"):
    slow_to_prepare = True

    what: Literal["folder", "preset", "workspaces"]
    old: str = ""
    new: str = ""

    @property
    def name(self) -> str:
        return f"rebind {self.what}" + (f" {self.old or '(none)'} to {self.new}" if self.new else "")

    @property
    def variant(self) -> str:
        return f"{self.what} {self.old}"

    @property
    def move(self) -> audit.Move | None:
        return audit.Move(self.old, self.new) if self.what == "folder" else None


class Unknown(Job, kw_only=True, tag="unknown"):
    """Stands for a queued job that this release cannot read. It is never run, and can be cancelled."""

    @property
    def name(self) -> str:
        return "a job that this dshwatch cannot read"


AnyJob = Repair | Salvage | Hide | Restore | RestoreAll | Undo | StoreRepair | Reclaim | Rebind | Unknown
