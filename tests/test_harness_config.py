"""The harness's config: its layers, moved roots, the store's encoding, profiles and presets."""

import json

import pytest

from dshwatch.harness.installed import InstalledHarness
from dshwatch.home.harness_config import foreign_backend, store_settings
from dshwatch.home.roots import find_roots
from dshwatch.store.presets import missing_presets
from tests.support import files, harness
from tests.support.inside import Inside
from tests.support.stores import (
    BASE,
    MINIMAL,
    WEB,
    logs_patch,
    patch,
    profile,
    put,
    review,
    scanner_of,
    session,
    verdicts,
)

PLAIN = logs_patch(compression="none")
UNCLEAR = ("settings-unclear", "warning")
OWN_ROW = """
- id: session-persistence-jsonl
  disabled: true
- insert:
    - id: group
      group: true
      config: []
- id: group
  insert:
    - id: mine
      name: '@deepseek-ai/dsh-session-persistence-jsonl'
- {id: mine, config: {root: !!js "dshHomePath('sessions')", compression: "none"}}
"""


@pytest.fixture
def user(tmp_path):
    return Inside(tmp_path)


@pytest.mark.parametrize(
    ("of_home", "profiles", "compressed"),
    [
        ("", {}, True),
        (PLAIN, {}, False),
        ("".join(f"# {line}\n" for line in PLAIN.splitlines()) + "[]", {}, True),
        (OWN_ROW, {}, False),
        (PLAIN + "  name: another-plugin\n", {}, True),
        (patch("another-row", compression="none"), {}, True),
        ("", {"web": ([BASE, WEB], PLAIN)}, False),
        (logs_patch(), {"web": ([BASE, WEB], PLAIN)}, True),  # a later `config` replaces the whole of it
        ("", {"sdk-minimal": ([MINIMAL], "[]")}, False),
        ("", {"mine": ([MINIMAL], "[]")}, False),
        (logs_patch(compression="zstd"), {"sdk-minimal": ([MINIMAL], "[]")}, False),  # its row has another id
        (
            "",
            {
                "web": ([BASE], "[]"),
                "debug": ([BASE], logs_patch("!!js dshHomePath('x')", compression="none")),
            },
            True,
        ),
        ("", {"web": ([BASE], "[]"), "sdk-minimal": ([MINIMAL], "[]")}, None),
        ("", {"web": ([BASE, "not-installed"], "[]")}, None),
        (logs_patch(compression="!!js process.env.MODE"), {}, None),
        (logs_patch("!!js process.env.ROOT ?? dshHomePath('sessions')"), {}, None),
        (logs_patch("relative/sessions"), {}, None),
        (logs_patch(compression="gzip"), {}, None),
        (patch("session-persistence-jsonl", compression="none"), {}, None),
        ("- id: [", {}, None),
        ("a: b", {}, None),
        ("[" * 5000, {}, None),
        ("# " + "x" * 2**20, {}, None),
    ],
    ids=lambda value: "",
)
def test_the_encoding_follows_from_the_layers(tmp_path, of_home, profiles, compressed):
    (tmp_path / "cordis.patch.yml").write_text(of_home or "[]")
    for name, (bundles, text) in profiles.items():
        profile(tmp_path, name, bundles, text)
    home = find_roots(tmp_path)
    settings = store_settings(home)
    assert (home.sessions, settings.compressed) == (tmp_path / "sessions", compressed)
    assert bool(settings.unclear) == (compressed is None)


def test_a_bundle_that_is_installed_in_the_profile_is_read(tmp_path):
    (package := profile(tmp_path, "web", [BASE, "@acme/plain"]) / "node_modules/@acme/plain").mkdir(
        parents=True
    )
    (package / "package.json").write_text(json.dumps({"dsh": {"bundle": {"patch": ["./a.yml"]}}}))
    (package / "a.yml").write_text(PLAIN)
    assert store_settings(find_roots(tmp_path)).compressed is False


def test_sessions_that_stayed_behind_when_the_root_moved_are_named(user):
    (disk := user.root / "disk").mkdir()
    put(user.home, session("left-behind"))
    config = "# Saved with old line ends\n" + logs_patch(disk)
    (user.home / "cordis.patch.yml").write_bytes(config.replace("\n", "\r").encode())
    (check,) = review(user).checks
    assert check.code == "settings-unclear" and f"does not see the sessions in {user.home}" in check.message


@pytest.mark.harness
def test_we_find_what_the_harness_writes_under_moved_roots(user):
    disk = user.root / "另一个 disk"
    storage = patch("storage-json", root="!!js dshHomePath('..', \"kept\")")
    profile(
        user.home, "sdk", [BASE, "@deepseek-ai/dsh-sdk-app"], logs_patch(user.root / "overridden") + storage
    )
    of_home = logs_patch(disk / "logs", compression="none") + patch("attachment-local", dshHome=disk)
    (user.home / "cordis.patch.yml").write_text(of_home, encoding="utf-8")
    put(user.home, session("left-behind"))
    with harness.running(user.home) as say:
        say("one", "hello")
    home, report = find_roots(user.home), user.json("scan", expect=0)
    assert home.record("one").is_file() and home.attachments == disk / "attachments"
    assert [(one["id"], one["severity"]) for one in report["sessions"]] == [("one", "healthy")]
    assert report["store"]["checks"] == []


def test_another_profiles_root_is_named_and_has_its_own_encoding(user):
    put(user.home, session("one"))
    put(user.root / "debug", session("two"), plain=True)
    profile(user.home, "debug", patch=logs_patch(user.root / "debug/sessions", compression="none"))
    (check,) = review(user).checks
    assert check.code == "settings-unclear" and str(user.root / "debug/sessions") in check.message
    report = user.json("scan", "--sessions", user.root / "debug/sessions", expect=0)
    assert [one["id"] for one in report["sessions"]] == ["two"]


def test_attachments_and_backends_that_are_not_the_usual(user):
    (user.home / "cordis.patch.yml").write_text(
        patch("attachment-local", dshHome="!!js somewhere()")
        + patch("storage-domain", backend="json", routes="{session_projcache: sqlite}")
    )
    home = find_roots(user.home)
    assert (home.attachments_known, foreign_backend(home), verdicts(user)) == (False, "sqlite", [UNCLEAR])


def test_the_sqlite_backend_makes_the_logs_stale(user):
    put(user.home, session("one"))
    (user.home / "sessions/.segments").mkdir()
    (user.home / "sessions/.segments/sessions.sqlite").touch()
    assert verdicts(user) == [("logs-stale", "warning")]


def test_a_store_wholly_in_the_wrong_encoding_is_converted_only_when_asked(user):
    logs = [
        put(user.home, session(name, version=version), plain=True)
        for name, version in (("a", 4), ("b", 4), ("b", 3))
    ]
    before, rows = user.files(), {log.with_name(log.name + ".zstd"): files.rows_of(log) for log in logs}
    (check,) = review(user).checks
    assert check.needs_consent and "--convert" in check.fix
    done = user.run("repair", "--all", "--now")
    assert done.returncode and "--convert" in done.stdout + done.stderr and user.files() == before
    user.run("repair", "--all", "--convert", "--now", expect=0)
    assert {log: files.rows_of(log) for log in user.files()} == rows and verdicts(user) == []
    user.run("undo", "--now", expect=0)
    assert user.files() == before


def test_the_config_decides_and_not_the_majority(user):
    put(user.home, session("a"))
    plain = [put(user.home, session(name), plain=True) for name in "bcd"]
    assert sorted(review(user).rearrangement.moves.values()) == list(map(str, plain))


def test_one_run_of_the_minimal_profile_does_not_get_the_store_decompressed(user):
    profile(user.home, "sdk-minimal", [MINIMAL])
    for name in "abc":
        put(user.home, session(name), plain=name == "c")
    found = review(user)
    assert [check.needs_consent for check in found.checks] == [True] and not found.rearrangement.leaving


def test_a_config_with_everything_commented_out_is_named(user):
    (user.home / "cordis.patch.yml").write_text("# - id: x\n")
    assert verdicts(user) == [UNCLEAR] and store_settings(find_roots(user.home)).compressed


def test_while_profiles_disagree_nothing_is_converted_but_a_redundant_copy_goes(user):
    profile(user.home, "web", [BASE, WEB])
    profile(user.home, "sdk-minimal", [MINIMAL])
    for name in "abc":
        put(user.home, session(name))
    assert verdicts(user) == [UNCLEAR]
    redundant = put(user.home, session("a"), plain=True)
    put(user.home, session("only-plain"), plain=True)
    found = review(user, convert=True)
    assert (found.rearrangement.moves, found.rearrangement.leaving) == ({}, {str(redundant)})
    assert found.store().severity == "blocked"


def test_a_profiles_manifest_is_mended_where_that_is_evident(user):
    text = json.dumps({"name": "名", "dsh": {"profile": {"bundles": [MINIMAL]}}}, ensure_ascii=False) + "\n"
    damaged = {
        "bom": text.encode("utf-8-sig"),
        "utf-16": text.encode("utf-16"),
        "zeros": text.encode() + b"\0\0\0",
        "leftover": text.encode() + b"  }\n}\\n",
        "old-tail": text.encode() + b'eb-app"\n ]\n}\n',
        "twice": text.encode() * 2,
        "early-brace": b'{"name": "a"}, "private": true}',
        "empty": b"",
    }
    paths = {name: profile(user.home, name) / "package.json" for name in damaged}
    for name, data in damaged.items():
        paths[name].write_bytes(data)
    before = user.files()
    found = {check.path: check.severity for check in review(user).checks if check.code == "profile-invalid"}
    hopeless = ("early-brace", "empty")
    assert found == {str(paths[name]): "blocked" if name in hopeless else "repairable" for name in damaged}
    assert user.run("repair", "--all", "--now", expect=4).stderr.count("left as it is") == len(hopeless)
    assert user.files() == before | {paths[name]: text.encode() for name in damaged if name not in hopeless}
    user.run("undo", "--now", expect=0)
    assert user.files() == before


DECLARED = "- insert:\n  - {id: p, name: '@deepseek-ai/dsh-agent-preset', config: {id: declared}}\n"


@pytest.mark.parametrize(
    ("release", "web_profile", "missing"),
    [
        (None, None, set()),
        (None, ([BASE, WEB], DECLARED), {"gone", "code"}),
        (None, ([BASE, WEB, "@deepseek-ai/dsh-desktop"], "[]"), set()),
        ("0.1.5rc1", None, {"gone", "code", "declared"}),
        ("0.2.1rc2", ([BASE, WEB], DECLARED), {"gone", "code", "in-a-folder"}),
        ("0.4.0", ([BASE, WEB], "- {id: preset-minimal, disabled: true}"), {"minimal"}),
    ],
)
def test_a_preset_is_missing_only_where_that_shows(user, monkeypatch, release, web_profile, missing):
    monkeypatch.setattr(InstalledHarness, "version", release)
    if web_profile:
        profile(user.home, "web", *web_profile)
    (user.home / ".agent-presets/in-a-folder").mkdir(parents=True)
    for name in ("standard", "minimal", "gone", "code", "declared", "in-a-folder"):
        put(user.home, session(name, agentPreset=name))
    put(user.home, session("renamed-by-its-migration", version=0, agentPreset="code"))
    (scanner := scanner_of(user)).refresh()
    found = missing_presets(scanner, [entry.outcome for entry in scanner.entries.values()])
    assert found == {name: "ptc" if name == "code" else "standard" for name in missing}
