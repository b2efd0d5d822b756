"""Reading a conversation out of any log, as Markdown, HTML and JSON lines."""

import html.parser
import json
import os
import re
import shutil

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dshwatch.transcript import prose
from dshwatch.transcript.export import Export
from dshwatch.transcript.pages import Pages
from dshwatch.transcript.reading import read_whole
from tests.support import faults, features, files
from tests.support.conversation import FRESH, Conversation, text
from tests.support.mirrored import mirror_now

MARKUP = '<script>alert(1)</script><img src="http://127.0.0.1:9/x"> ![x](http://127.0.0.1:9/x)'
VIEWER = MarkdownIt("commonmark", {"html": True}).enable("table")
VIEWER.validateLink = lambda url: True


def exported(path, kind="markdown"):
    return "".join(Export(str(path)).render(kind, "Title", {}))


def active_parts(page):
    """What in some HTML could run, fetch or mislead."""
    found = []

    class Parser(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            found.extend([tag] if tag in ("script", "img", "iframe", "link", "form", "i") else [])
            found.extend(
                name
                for name, _ in attributes
                if name.startswith("on") or (name in ("src", "style") and tag not in ("th", "td"))
            )
            found.extend(
                to for name, to in attributes if name == "href" and not re.match("https?://|mailto:", to)
            )

    Parser().feed(page)
    return found


@pytest.mark.parametrize("version", range(5))
def test_every_message_of_every_format_is_there_in_order(tmp_path, version):
    conversation = features.rich("s", version, 1, len(features.FEATURES))
    path = files.write_log(tmp_path, conversation.rows)
    for kind in ("markdown", "html", "jsonl"):
        document = exported(path, kind)
        assert list(dict.fromkeys(re.findall(r"KEEP-[a-z0-9-]+", document))) == files.marks(conversation.rows)
        assert "missing" not in document
    markdown = exported(path)
    for words in ("The turn failed: overloaded", "Error from bash", "Tool call: run_code", "Half a", "a.png"):
        assert words in markdown
    unfolded = re.sub(r"(?s)<details>.*?</details>", "", markdown)
    assert all(
        words in markdown and words not in unfolded
        for words in ("Be helpful.", "Let me think", "KEEP-out", "KEEP-note")
    )
    assert "KEEP-ask" in unfolded and "KEEP-say" in unfolded and "```" not in unfolded


@pytest.mark.parametrize("version", [0, 4])
def test_hidden_and_compacted_messages_are_marked(tmp_path, version):
    c = Conversation("s", version).open_turn("first")
    c.say("second")
    c.say("kept")
    features.compact(c, c.surface[-3:-1])
    features.compact(c, c.surface[-2:-1])  # its range is one message that is newer than `kept`
    c.say("secret")
    note = c.message("user", text("gone"), c.plugin("dshwatch")) | {"id": "dshwatch-hidden-1"}
    c.add("user/message", note, **c.replacing(c.surface[-1:]))
    rows = map(json.loads, exported(files.write_log(tmp_path, c.rows), "jsonl").splitlines())
    assert [(row["text"], row["replaced"]) for row in rows if row["role"] == "user"] == [
        ("first", "compacted"),
        ("second", "compacted"),
        ("kept", None),
        ("So far", "compacted"),
        ("So far", None),
        ("secret", "hidden"),
        ("gone", None),
    ]


def test_no_damage_is_left_out_without_a_word(tmp_path):
    rows = Conversation("s", 4).turn().turn().rows
    frames = files.frames(rows)
    whole = b"".join(frames)

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]

    for data in (
        flipped(len(whole) - 20),
        flipped(len(whole) // 2),
        flipped(30),
        whole[:-9],
        whole + bytes(500),
        b"".join(frames[:4] + frames[5:]),
        b"".join(frames[:1] + frames[2:]),
        whole + files.frame([b'{"type":"user/message","seq":\n']),
        whole + files.frame([b'{"type":"user/message","data":' + b"[" * 5000 + b"]" * 5000 + b"}\n"]),
    ):
        path = files.write_log(tmp_path, rows, data)
        assert "KEEP-ask-2" in exported(path)
        assert all("Incomplete" in exported(path, kind) for kind in ("markdown", "html"))
        assert '{"role":"gap"' in exported(path, "jsonl")


@pytest.mark.parametrize("version", [0, 4])
def test_what_never_became_a_message_is_shown(tmp_path, version):
    c = Conversation("s", version).turn().open_turn("only in the inbox")
    lost = c.rows[-1]
    c.close_turn().open_turn()
    c.stream(c.fragments(text("only in the stream")))
    waiting = c.message("user", text("still waiting"), {"kind": "user"})
    c.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [waiting]})
    document = exported(files.write_log(tmp_path, [row for row in c.rows if row is not lost]))
    assert re.findall("only in the \\w+|still waiting", document) == [
        "only in the inbox",
        "only in the stream",
        "still waiting",
    ]


def test_junk_is_passed_over_in_bulk(tmp_path):
    c = Conversation("s", 4).turn()
    for junk, count, words in ((b"\n", 50_000_000, "50,000,000 lines"), (b'"type"\n', 300_000, "garbled")):
        data = files.frame(c.rows[:1]) + zstandard.compress(junk * count) + files.frame(c.rows[1:])
        entries = list(read_whole(str(files.write_log(tmp_path, c.rows, data))))
        assert words in entries[0].text and len(entries) < 10


def test_markup_is_inert_wherever_it_stands(tmp_path):
    c = Conversation("s", 4).open_turn(MARKUP)
    c.say(MARKUP, {"kind": MARKUP})
    block = c.reply(
        f"**bold** `a<b>` {MARKUP}\n\n```\nleft open", [FRESH], f"```\n</details>{MARKUP}", MARKUP
    )[0]
    c.result(c.call(block), f"\x1b[2J \ud83d </pre>{MARKUP}")
    c.say([{"type": "file", "attachment": {"name": MARKUP}}, *text("- list"), *text(f"    {MARKUP}")])
    c.close_turn({"kind": "error", "error": {"message": MARKUP, "code": MARKUP}})
    export = Export(str(files.write_log(tmp_path, c.rows)))
    markdown, page = ("".join(export.render(kind, MARKUP, {"Id": MARKUP})) for kind in ("markdown", "html"))
    for document in (VIEWER.render(markdown), page):
        assert active_parts(document) == [] and "\x1b" not in document and document.encode()
        assert "<strong>bold</strong> <code>a&lt;b&gt;</code>" in document
        assert document.count("<details") == document.count("</details>") == 5


_PIECES = ["<i>", "![a]", "(http://x)", "(javascript:x)", "[a]", ": http://x", "`", "``", "```", "~~~", "\\"]
_PIECES += ["\n", "\n\n", "    ", "> ", "- ", "|", "|-|-|", "a", " ", "!", "\r", "\t"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_PIECES), max_size=16).map("".join))
def test_no_text_escapes_its_place(written):
    viewed = VIEWER.render(prose.as_markdown(written) + "\n\n## Next\n")
    assert active_parts(viewed) == [] and viewed.endswith("<h2>Next</h2>\n")
    assert active_parts(prose.as_html(written)) == []


@pytest.mark.parametrize(
    "written",
    ["[" * 50_000, "> " * 40 + "a", "|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 300, "a " * 60_000],
    ids=len,
)
def test_markdown_past_the_limits_is_shown_as_typed(written):
    assert prose.as_html(written) == f'<pre class="plain">{html.escape(written)}</pre>'


def test_pages_follow_a_log_that_grows_and_shrinks(tmp_path):
    c, pages = Conversation("s", 0), Pages()
    path = files.write_log(tmp_path, c.rows)

    def agree():
        pages.update(str(path))
        paged = [shown.entry for number in range(1, pages.count + 1) for shown in pages.page(number)]
        return [(one.seq, one.text) for one in paged] == [
            (one.seq, one.text) for one in read_whole(str(path))
        ]

    for _ in range(3):
        known = len(c.rows)
        for _ in range(20):
            c.turn()
        data = b"".join(files.frames(c.rows[known - 1 :])[1:])
        for part in (data[:700], data[700:]):
            files.append(path, part)
            assert agree()
    assert pages.count > 1 and pages.pages_with_gaps == []
    assert c.asked in [shown.entry.seq for shown in pages.page(pages.number_of(c.asked))]
    os.truncate(path, 5000)
    assert agree() and pages.pages_with_gaps == [1]


def test_the_command_exports_a_refused_log_and_says_what_is_missing(user):
    conversation = faults.holed()
    conversation.say("```\n<img src=x> \x1b[2J")
    conversation.find("session/title")["data"]["title"] = "<b>\x1b]0;x\x07"
    user.write(conversation)
    done = user.run("export", "victim", expect=0)
    assert all(mark in done.stdout for mark in files.marks(conversation.rows))
    assert "are missing" in done.stdout and "missing" in done.stderr and "\x1b" not in done.stdout
    assert active_parts(VIEWER.render(done.stdout)) == []
    last = json.loads(user.run("export", "victim", "--format", "jsonl").stdout.splitlines()[-1])
    assert last["text"] == "```\n<img src=x> \x1b[2J"
    assert last.keys() >= {"role", "seq", "time", "source", "replaces", "content", "text"}
    user.run("export", "victim", "-o", user.home / "sessions/--tmp--/copy.jsonl", expect=2)
    user.run("export", "victim", "-o", page := user.root / "page.html", expect=0)
    user.run("export", "victim", "-o", page, expect=2)
    assert page.read_text().startswith("<!doctype html>") and page.stat().st_mode & 0o077 == 0


def test_a_deleted_session_is_read_from_the_copy_that_holds_most(user):
    conversation = Conversation("s", 4).turn()
    short = b"".join(files.frames(conversation.rows))
    log = user.write(conversation.open_turn("said later").finish())
    user.run("checkpoint", "s", expect=0)
    whole = log.read_bytes()
    log.unlink()
    assert user.json("show", "s")["deleted"] and "said later" in user.run("export", "s", expect=0).stdout
    log.write_bytes(whole)
    user.run("scan")
    log.write_bytes(short)
    mirror_now(user)
    user.run("scan")
    shutil.rmtree(log.parent)
    assert "said later" in user.run("export", "s", expect=0).stdout


def test_a_diverged_copy_and_a_deleted_session_are_exported(user):
    deleted = user.write(Conversation("deleted", 4).open_turn("only in the mirror").finish())
    mirror_now(user)
    shutil.rmtree(deleted.parent)
    assert "only in the mirror" in user.run("export", "deleted", expect=0).stdout
    assert not list(user.state.glob("scratch/*"))
    twin = files.log_path(user.home, Conversation("s", 4).header, "--other--")
    twin.parent.mkdir(parents=True)
    user.write(Conversation("s", 4).open_turn("the other way").finish()).rename(twin)
    user.write(Conversation("s", 4).open_turn("one way").finish())
    assert "the other way" in user.run("export", twin, expect=0).stdout
