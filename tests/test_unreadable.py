"""A folder that the user may not look into is never taken for one that is empty or gone."""

import os

import pytest

from tests.support import faults
from tests.support.conversation import Conversation

pytestmark = pytest.mark.skipif(os.geteuid() == 0, reason="needs a user whom modes bind")

PLACES = {
    "config": lambda user: user.config.parent,
    "home": lambda user: user.home,
    "state": lambda user: user.state,
    "mirror": lambda user: user.state / "mirror",
    "storages": lambda user: user.home / "storages",
}


@pytest.mark.parametrize(
    ("place", "command"),
    [
        ("config", "scan"),
        ("home", "scan"),
        ("home", "list"),
        ("home", "cache survey"),
        ("state", "audit"),
        ("state", "forget mended --yes"),
        ("mirror", "list --deleted"),
        ("mirror", "restore --all --now"),
        ("mirror", "forget mended --yes"),
        ("storages", "rebind workspaces --now"),
    ],
)
def test_the_command_fails_and_names_the_cause(user, place, command):
    user.write(Conversation("sound", 4).turn())
    user.write(faults.poisoned("mended"))
    user.run("repair", "--all", "--now", expect=0)
    (folder := PLACES[place](user)).mkdir(exist_ok=True)
    folder.chmod(0)
    try:
        done = user.run(*command.split())
    finally:
        folder.chmod(0o700)
    assert done.returncode in (2, 4), done.stdout
    assert "Permission denied" in done.stdout + done.stderr
