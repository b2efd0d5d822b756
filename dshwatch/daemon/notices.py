"""What a notification says. It holds ids, codes, times and paths, and never conversation text or titles."""

from typing import Any, Literal

from msgspec import Struct

from dshwatch.text import clip, plural

Event = Literal["poisoned", "upgrade", "lost", "stuck", "store", "ready", "done", "mirror"]
_LISTED = 5


class Topic(Struct, frozen=True, kw_only=True):
    """One kind of news."""

    event: Event
    member: str = "sessions"
    """The member of the JSON that lists the items."""
    noun: str = "session"
    one: str
    many: str = ""
    """The summary for one item and, if it differs, for several, in which {} is the item or their number."""
    typing: str
    """Whether it is safe to keep typing."""
    overview: tuple[str, ...] = ("scan",)
    """The command to suggest where the items call for different steps."""
    urgent: bool = False
    gathers: float = 0.03
    """How many seconds without more of the same end a burst."""
    lasts: float = 7 * 86400
    """After this many seconds it is out of date, if nothing else has made it so."""


TOPICS = {
    "poisoned": Topic(
        event="poisoned",
        one="{} cannot go on",
        typing="Stop typing there until it is mended.",
        urgent=True,
    ),
    "upgrade": Topic(
        event="upgrade",
        one="{} will not survive an upgrade",
        typing="It is safe to keep typing. A newer harness will refuse it until it is repaired.",
    ),
    "cut": Topic(
        event="lost",
        one="{} has lost messages",
        many="{} have lost messages",
        typing="Do not type there yet: if you go on, they can only come back as a separate session.",
        urgent=True,
        gathers=0.6,
    ),
    "deleted": Topic(
        event="lost",
        one="{} was deleted",
        many="{} were deleted",
        typing="It is safe to keep typing. If you meant it, there is nothing to do.",
        overview=("list",),
        gathers=0.3,
    ),
    "stuck": Topic(
        event="stuck",
        one="{} is stuck",
        many="{} are stuck",
        typing="Typing there will not help: the provider keeps refusing something said earlier.",
        urgent=True,
    ),
    "store": Topic(
        event="store",
        member="checks",
        noun="problem",
        one="The harness's files need attention",
        typing="It is safe to keep typing in sessions that are open, but others may not open.",
        urgent=True,
    ),
    "ready": Topic(
        event="ready",
        member="jobs",
        noun="job",
        one="The harness has stopped: 1 job pending",
        many="The harness has stopped: {} pending",
        typing="Do not start it again yet.",
    ),
    "done": Topic(
        event="done",
        member="jobs",
        noun="job",
        one="dshwatch has run 1 job",
        many="dshwatch has run {}",
        typing="It is safe to start the harness again.",
        overview=("jobs", "--all"),
        lasts=3600,
    ),
    "mirror": Topic(
        event="mirror",
        member="problems",
        noun="problem",
        one="dshwatch's mirror needs attention",
        typing="It is safe to keep typing: your sessions themselves are not affected.",
        overview=("status",),
        lasts=86400,
    ),
}


class Item(Struct, frozen=True, kw_only=True):
    """One thing that is news."""

    topic: str
    key: str
    """Names what it is about, so that it can be taken back."""
    level: int = 1
    """It is told again when this rises."""
    name: str = ""
    line: str
    step: str = ""
    """The one thing to do next."""
    facts: dict[str, Any]
    session: str | None = None


class Notice(Struct):
    """Items of one topic. They leave it as they go out of date."""

    items: list[Item]
    overview: str
    """The next step where the items do not agree on one."""
    facts: dict[str, Any]

    @property
    def topic(self) -> Topic:
        return TOPICS[self.items[0].topic]

    @property
    def session(self) -> str | None:
        return self.items[0].session if len(self.items) == 1 else None

    @property
    def summary(self) -> str:
        topic, count = self.topic, len(self.items)
        return (
            topic.one.format(self.items[0].name)
            if count == 1
            else (topic.many or topic.one).format(plural(count, topic.noun))
        )

    def body(self, clickable: bool = False) -> str:
        """What to do comes first, since some systems show only the first 255 characters."""
        steps = {item.step for item in self.items}
        advice = [self.topic.typing, steps.pop() if len(steps) == 1 else self.overview]
        lines = [clip(item.line, 300) for item in self.items[:_LISTED]]
        lines += [f"and {len(self.items) - _LISTED} more"] if len(self.items) > _LISTED else []
        click = "Or click here for the panel." if advice[1] else "Click here for the panel."
        return "\n".join(filter(None, [*advice, click * clickable, *lines]))

    def as_json(self) -> dict[str, Any]:
        listed = {self.topic.member: [item.facts for item in self.items]}
        return {
            "event": self.topic.event,
            "summary": self.summary,
            "body": self.body(),
            **self.facts,
            **listed,
        }
