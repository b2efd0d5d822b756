"""Choosing the messages to take out of the model's sight."""

import os
from collections.abc import Sequence

from dshwatch.api.diagnosis import Diagnosis
from dshwatch.api.requests import Declined, Request
from dshwatch.errors import UsageError
from dshwatch.jobs.intents import Hide
from dshwatch.logs.read import source_of
from dshwatch.repair.edits.messages import Message, Messages, previews
from dshwatch.scan.report import Session


def suspects(session: Session, seqs: list[int]) -> list[Message]:
    """How each of these messages begins."""
    return previews(source_of(session.path), seqs)


def hide(diagnosis: Diagnosis, name: str, seqs: Sequence[int] = (), from_turn: int | None = None) -> Request:
    """The job holds the very messages that these numbers name now, and will take no others."""
    if not seqs and from_turn is None:
        raise UsageError("name some messages by number, or say --from-turn N; `dshwatch show` lists suspects")
    (session,) = diagnosis.find([name])
    if session.deleted:
        return Request("hide", declined=[Declined(session, "it was deleted")])
    if not (chosen := Messages(source_of(session.path)).choose(list(seqs), from_turn)):
        return Request("hide", declined=[Declined(session, "those are hidden already", fails=False)])
    job = Hide(
        target=os.path.dirname(session.path),
        session=session.id,
        seqs=list(seqs),
        from_turn=from_turn,
        fingerprints=[message.fingerprint for message in chosen],
    )
    return Request("hide", [job])
