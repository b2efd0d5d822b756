"""Sessions of any project, the harness's config, and a look at a store without starting a process."""

import json
import re

from dshwatch.config import Config, ValidatorConfig
from dshwatch.home.roots import find_roots
from dshwatch.scan.scanner import Scanner
from dshwatch.settings import Settings
from dshwatch.store.review import review_store
from tests.support import files
from tests.support.conversation import Conversation

BASE, WEB, MINIMAL = (f"@deepseek-ai/dsh-{name}" for name in ("base", "web-app", "sdk-minimal"))


def key_of(cwd):
    if cwd is None:
        return "_no-cwd"
    dashed = re.sub(r"[/\\:]+", "-", str(cwd)).lstrip("-")
    return "--" + re.sub(r"[^A-Za-z0-9._-]", lambda found: f"~{ord(found[0]):04X}", dashed) + "--"


def session(name, cwd="/tmp", version=4, **header):
    conversation = Conversation(name, version).turn()
    conversation.header.update(header, cwd=str(cwd))
    if cwd is None:
        del conversation.header["cwd"]
    return conversation


def put(home, conversation, project=None, plain=False):
    """Write a log where the harness expects it, or in the `project` folder."""
    path = files.log_path(home, conversation.header, project or key_of(conversation.header.get("cwd")))
    path = path.with_suffix("") if plain else path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        b"".join(map(files.line, conversation.rows) if plain else files.frames(conversation.rows))
    )
    return path


def profile(home, name, bundles=(BASE,), patch="# Your patch layer\n[]\n"):
    (folder := home / "profiles" / name).mkdir(parents=True, exist_ok=True)
    (folder / "package.json").write_text(json.dumps({"dsh": {"profile": {"bundles": list(bundles)}}}))
    (folder / "cordis.patch.yml").write_text(patch, encoding="utf-8")
    return folder


def patch(row_id, **config):
    return f"- id: {row_id}\n  config:\n" + "".join(f"    {key}: {value}\n" for key, value in config.items())


def logs_patch(root="!!js dshHomePath('sessions')", **config):
    return patch("session-persistence-jsonl", root=root, **config)


def scanner_of(user):
    config = Config(validator=ValidatorConfig(enabled=False))
    return Scanner(Settings(config, find_roots(user.home), user.root / "own-state", ()))


def review(user, **choices):
    scanner = scanner_of(user)
    scanner.refresh()
    return review_store(scanner, **choices)


def verdicts(user):
    return [(check.code, check.severity) for check in review(user).checks]
