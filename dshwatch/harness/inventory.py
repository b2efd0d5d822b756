"""Compares a harness's description of v0 events with the frozen one, which people patch to get a log open."""

from dshwatch.formats.shapes import early_events
from dshwatch.formats.shapes.language import Exact, OneOf, Shape


def _members(shape: Shape) -> set[str]:
    if isinstance(shape, OneOf):
        return {shape.field}.union(*map(_members, shape.variants.values()))
    return set(shape.members) if isinstance(shape, Exact) else set()


def differences(inventory: dict[str, list[str]]) -> list[str]:
    """The event types that differ. A release that writes v0 has no inventory."""
    frozen = {kind: _members(shape) for kind, shape in early_events.events(0).items()} if inventory else {}
    return sorted(
        kind for kind in frozen | inventory if frozen.get(kind) != set(inventory.get(kind, ["absent"]))
    )
