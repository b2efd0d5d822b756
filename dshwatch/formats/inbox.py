"""The inbox: the messages that wait for the next turn or step, as the rows so far leave them."""

from collections.abc import Iterator

from dshwatch.formats.lines import Json, Line, objects_in

SPLICE = "agent/inbox/spliced"


def removal(target: object, start: int, count: int, reason: str, canceled: bool) -> Line:
    """A row that takes messages out of the inbox."""
    data = {"target": target, "start": start, "removedCount": count, "inserted": []}
    return Line.new(SPLICE, data | ({"outcome": "canceled"} if canceled else {}), reason)


class Inbox:
    def __init__(self) -> None:
        self._queues: dict[str, list[Json]] = {}
        self._by_id: dict[str, list[Json]] = {}

    def length(self, target: object) -> int:
        return len(self._queues.get(str(target), ()))

    def waiting(self) -> list[Json]:
        return [message for queue in self._queues.values() for message in queue]

    def named(self, identity: object) -> list[Json]:
        return self._by_id.get(repr(identity), [])

    def splice(self, target: object, start: int, count: int, inserted: list[Json]) -> list[Json]:
        """Return the messages that it takes out."""
        queue, inserted = self._queues.setdefault(str(target), []), [dict(one) for one in inserted]
        taken, queue[start : start + count] = queue[start : start + count], inserted
        for message in taken:
            namesakes = self._by_id.pop(key := repr(message.get("id")))
            namesakes.remove(message)
            self._by_id.update({key: namesakes} if namesakes else {})
        for message in inserted:
            self._by_id.setdefault(repr(message.get("id")), []).append(message)
        return taken

    def follow(self, line: Line) -> list[Json]:
        data = line.data
        start, count = data.get("start"), data.get("removedCount") or 0
        if type(start) is not int or type(count) is not int or min(start, count) < 0:
            return []
        return self.splice(data.get("target"), start, count, objects_in(data.get("inserted")))

    def take_out(self, identity: object, reason: str, canceled: bool = False) -> Iterator[Line]:
        """The row that removes this message, if it waits."""
        for target, queue in self._queues.items() if self.named(identity) else ():
            at = next((at for at, message in enumerate(queue) if message.get("id") == identity), None)
            if at is not None:
                self.splice(target, at, 1, [])
                yield removal(target, at, 1, reason, canceled)
