"""Whatever happens to a log, and whenever the daemon is killed, what was mirrored can be had back."""

import contextlib
import os
import random
import shutil

import pytest
import zstandard

from dshwatch.history.database import Database
from dshwatch.history.mirror.pieces import Pieces
from tests.support import files
from tests.support.conversation import Conversation
from tests.support.mirrored import World, flip


class Killed(BaseException):
    pass


class Life:
    """One session to which things happen. `owed` are the rows that were committed and mirrored."""

    def __init__(self, world, name, rng):
        self.world, self.name, self.rng, self.owed = world, name, rng, set()
        self.start_over()

    def start_over(self):
        self.talk = Conversation(self.name, 4)
        self.talk.time += self.rng.randrange(10**9)
        self.path = self.world.write(self.talk.turn())

    def rows(self, data):
        """Those of the frames that decode, wherever they begin."""
        found = set()
        for part in data.split(b"\x28\xb5\x2f\xfd")[1:]:
            reader = zstandard.ZstdDecompressor().decompressobj()
            with contextlib.suppress(zstandard.ZstdError):
                text = reader.decompress(b"\x28\xb5\x2f\xfd" + part)
                found |= set(text.splitlines()) if reader.eof else set()
        return found

    def append(self):
        self.world.grow(self.talk, self.path)

    def roll_back(self):
        size, frame = self.path.stat().st_size, files.frame([{"type": "failed", "at": self.rng.random()}])
        files.append(self.path, frame[: self.rng.choice([-5, None])])
        self.world.settle(self.world.age(self.path), seconds=self.rng.choice([0, 9]))
        os.truncate(self.path, size)
        self.world.age(self.path, 1)

    def cut(self):
        os.truncate(self.path, self.rng.randrange(self.path.stat().st_size + 1))
        self.world.age(self.path)

    def flip(self):
        if size := self.path.stat().st_size:
            flip(self.path, self.rng.randrange(size))
            self.world.age(self.path)

    def rewrite(self):
        self.world.write(self.talk, b"".join(files.frames(self.talk.rows, self.rng.randint(2, 9))))

    def delete(self):
        shutil.rmtree(self.path.parent)

    def repair(self):
        self.world.command("repair", self.name, "--now")

    def restore(self):
        self.world.command("restore", self.name, "--force", "--now")

    def act(self):
        if not self.path.exists():
            self.rng.choice([self.start_over, self.restore])()
            return
        actions = [self.append, self.roll_back, self.cut, self.flip, self.rewrite, self.delete, self.repair]
        self.rng.choices(actions, [6, 2, 2, 2, 1, 1, 1])[0]()

    def check(self):
        """Once the mirror has caught up."""
        copies = self.world.copies(self.name)
        if self.path.exists() and (data := self.path.read_bytes()):
            assert copies[0] == data
            self.owed |= self.rows(data)
        assert self.owed <= set().union(*map(self.rows, copies))


@contextlib.contextmanager
def killed_at(step):
    """The mirror's work ends for good before or after one of its writes."""
    steps = iter(range(step, -1, -1))

    def fatal(method):
        def call(*args):
            if next(steps, 0) == 0:
                raise Killed
            return method(*args)

        return call

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for owner, name in ((Database, "run"), (Pieces, "append"), (Pieces, "release"), (Pieces, "sync")):
            patch.setattr(owner, name, fatal(getattr(owner, name)))
        yield


@pytest.mark.parametrize("seed", range(int(os.environ.get("MIRROR_SEEDS", 4))))
def test_whatever_happens_every_mirrored_event_can_be_had_back(user, monkeypatch, seed, capsys):
    world, rng = World(user, monkeypatch), random.Random(seed)
    lives = [Life(world, name, rng) for name in "ab"]
    for _ in range(40):
        (life := rng.choice(lives)).act()
        fate = rng.choices(["watching", "killed", "off"], [3, 2, 1])[0]
        if fate == "killed":
            with killed_at(rng.randrange(25)):
                world.settle(life.path)
        if fate != "watching":
            world.keeper._catalog.close()
            world.restart()
        if fate == "watching":
            world.settle(*(one.path for one in lives))
            for one in lives:
                one.check()
    assert not world.damage and "dshwatch failed" not in str(capsys.readouterr())
