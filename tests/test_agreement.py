"""The real harness judges our verdicts, and what we quote of it."""

import pytest

from dshwatch.logs.follow import check_file
from tests.support import damage, differential, features, files, harness
from tests.support.conversation import Conversation

pytestmark = pytest.mark.harness


def test_a_seeded_slice_of_mutants_gets_the_harness_own_verdict_in_its_own_words():
    results = differential.compare(seed=0, count=60, repairs=True)
    wrong = {kind: results[kind] for kind in ("missed", "false alarm", "repair failed", "salvage failed")}
    assert wrong == {kind: [] for kind in wrong}
    assert len(results["caught"]) > 30 and len(results["passed"]) > 10
    assert len(results["quoted"]) >= 0.95 * len(results["caught"]), results["misquoted"]


def test_damaged_bytes_and_headers_are_refused_in_the_words_that_we_quote(tmp_path):
    paths = [damage.write(tmp_path, name, version) for name in damage.DAMAGE for version in (0, 3, 4)]
    sound = Conversation("empty-blocks", 4).turn()
    files.write_log(tmp_path, sound.rows, damage.with_empty_blocks(sound.rows))
    ids = [path.parent.name for path in paths]
    verdicts = harness.judge(tmp_path, [*ids, "empty-blocks"], mode="read")[1]
    assert "error" not in verdicts["empty-blocks"]
    for session_id, path in zip(ids, paths, strict=True):
        quote = check_file(str(path)).faults[0].error
        assert quote and quote in verdicts[session_id]["error"]


@pytest.mark.parametrize("release", harness.WRITES.values())
def test_the_prompt_that_a_real_release_was_refused_for_is_the_first_suspect(tmp_path, release):
    with harness.running(tmp_path, release) as say:
        for prompt in ("hello", "REFUSED words", "and again"):
            say("s", prompt)
    path = next(tmp_path.glob("sessions/*/s/*.zstd"))
    refusal = check_file(str(path)).refusal
    rows = {row.get("seq"): row for row in files.rows_of(path)}
    assert refusal.is_stuck() and "Content Exists Risk" in refusal.error
    assert rows[refusal.suspects[0]]["data"]["content"][0]["text"] == "REFUSED words"
    assert rows[refusal.suspects[-1]]["type"] == "assistant/message"


def test_a_delivery_that_claims_a_later_format_is_judged_by_the_seq_that_it_has_there(tmp_path):
    paths = {}
    for through in range(20, 50):
        conversation = Conversation(name := f"through-{through}", 1).turn()
        features.retries(conversation.open_turn())
        conversation.finish()
        marker = {"sessionId": name, "throughSeq": through, "sessionFormatVersion": 2}
        conversation.add("session-log-deepseek/delivery-accepted", marker)
        paths[name] = files.write_log(tmp_path, conversation.turn().rows)
    verdicts = harness.judge(tmp_path, paths, apart=True)[1]
    refused = {name for name in paths if "error" in verdicts[name]}
    assert refused == {name for name, path in paths.items() if check_file(str(path)).faults}
    assert 0 < len(refused) < len(paths)
