"""Frames, headers and file names that are unusual, and what the checker makes of them."""

import pytest

from dshwatch.logs.follow import check_file
from dshwatch.problems.variants import Variant
from tests.support import damage, faults, files
from tests.support.checking import codes_of
from tests.support.conversation import Conversation


def test_empty_blocks_are_legal_but_zeros_up_to_the_end_are_a_torn_write(tmp_path):
    rows = Conversation("s", 4).turn().rows
    path = files.write_log(tmp_path, rows, damage.with_empty_blocks(rows))
    outcome = check_file(str(path))
    assert (outcome.findings, outcome.events) == ([], len(rows) - 1)
    files.append(path, b"\x28\xb5\x2f\xfd\x04\x58" + bytes(10_000))
    assert codes_of(check_file(str(path))) == ["torn-tail"]


@pytest.mark.parametrize(("named", "stated"), [(5, 5), (4, 5), (4, 5.0), (5, 4), (0, 17)])
def test_a_format_without_a_row_is_not_judged_whether_its_name_or_its_header_says_so(tmp_path, named, stated):
    conversation = faults.poisoned("s", named)
    path = files.log_path(tmp_path, conversation.header)
    path.parent.mkdir(parents=True)
    conversation.header |= {"version": stated, "more": 1}
    path.write_bytes(files.frame(conversation.rows) + bytes(50))
    outcome = check_file(str(path))
    assert (codes_of(outcome), outcome.format, outcome.id) == (["format-too-new"], max(named, stated), "s")


@pytest.mark.parametrize(("written", "other"), [(4, 3), (3, 4), (0, 4), (4, 0)])
def test_where_name_and_header_disagree_the_rows_tell_which_was_changed(tmp_path, written, other):
    conversation = Conversation("s", written).turn()
    path = files.write_log(tmp_path, conversation.rows)
    renamed = check_file(str(path), str(files.log_path(tmp_path, conversation.header | {"version": other})))
    assert (renamed.format, renamed.findings) == (written, [])
    conversation.header["version"] = other
    path.write_bytes(b"".join(files.frames(conversation.rows)))
    edited = check_file(str(path))
    assert (edited.format, [one.variant for one in edited.findings]) == (written, [Variant.OTHER_VERSION])


def test_a_header_whose_format_was_edited_is_put_back_and_no_row_changes(user):
    conversation = Conversation("s", 4).turn()
    path = user.write(conversation)
    path.write_bytes(b"".join(files.frames([conversation.header | {"version": 3}, *conversation.rows[1:]])))
    user.run("repair", "--all", "--now", expect=0)
    assert files.rows_of(path) == conversation.rows
