"""Markdown that a model or a user wrote, made inert: no markup of its own, and nothing to fetch."""

import html
import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from dshwatch.text import printable

MAX_PROSE = 100_000
MAX_SIGNS_IN_A_PARAGRAPH = 2000
"""Past either limit a text is shown as it was typed. Below them, the parser's cost is bounded."""
_MAX_NESTING = 20
_LINKABLE = "https?://|mailto:"
_SIGNS = re.compile(r"[^\w\s]|[_\n]")
_ACTIVE = re.compile(rf"<|!\[|\](?=:)|\]\((?!{_LINKABLE})", re.IGNORECASE)
"""What begins markup, an image, a link's definition, or a link to anywhere but the web."""
_ESCAPES = {"<": "&lt;", "![": "!\\[", "]": "\\]", "](": "]\\("}
_TO_ESCAPE = re.compile(rf"\\[\\`\]!]|(?<!`)(`+)[^`]+\1(?!`)|\\?(?P<active>{_ACTIVE.pattern})", re.IGNORECASE)


class _TooIntricateError(Exception):
    pass


def _check_blocks(state: StateCore) -> None:
    for token in state.tokens:
        is_long = token.type == "inline" and len(token.content) > MAX_SIGNS_IN_A_PARAGRAPH
        is_dense = is_long and len(_SIGNS.findall(token.content)) > MAX_SIGNS_IN_A_PARAGRAPH
        if is_dense or token.level >= _MAX_NESTING - 1:
            raise _TooIntricateError


def _parser(**options: Any) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING, **options})
    parser.core.ruler.after("block", "check_blocks", _check_blocks)
    return parser.enable(["table", "strikethrough"])


def _link_open(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    target = html.escape(str(tokens[at].attrs["href"]))
    return f'<a href="{target}" title="{target}" rel="noopener noreferrer nofollow" target="_blank">'


def _image(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    words = " ".join(filter(None, (tokens[at].content, str(tokens[at].attrs["src"]))))
    return f'<span class="chip">image, not loaded: {html.escape(words)}</span>'


def _cell_open(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """The library aligns by a style attribute, which the panel's content security policy forbids."""
    side = str(tokens[at].attrs.get("style", "")).rpartition(":")[2]
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"


_renderer = _parser(html=False, breaks=True).disable("reference")
_renderer.validateLink = lambda url: bool(re.match(_LINKABLE, url, re.IGNORECASE))  # type: ignore[method-assign]  # its documented hook
for _name, _rule in {
    "link_open": _link_open,
    "image": _image,
    "th_open": _cell_open,
    "td_open": _cell_open,
}.items():
    _renderer.add_render_rule(_name, _rule)
_blocks_only = _parser(html=False).disable(["reference", "inline"])
_trusting = _parser(html=True)
"""Reads Markdown as a viewer would that lets everything through."""
_trusting.validateLink = lambda url: True  # type: ignore[method-assign]  # likewise


def clean(text: str) -> str:
    """With control characters spelt out, so that none acts on a terminal or reorders a page."""
    return printable(text.replace("\r\n", "\n"), keep="\n\t")


def _fills_up_a_table(paragraph: str) -> bool:
    """A table's short rows get empty cells, as many as its head has."""
    lines = paragraph.split("\n")
    return max(line.count("|") for line in lines) * len(lines) > 2 * len(paragraph)


def _parse(parser: MarkdownIt, text: str) -> list[Token] | None:
    """None where parsing would take too long, or would drop what is nested too deeply."""
    if len(text) > MAX_PROSE or ("|" in text and any(map(_fills_up_a_table, text.split("\n\n")))):
        return None
    try:
        return parser.parse(text)
    except _TooIntricateError:
        return None


def as_html(text: str) -> str:
    text = clean(text)
    if (tokens := _parse(_renderer, text)) is None:
        return f'<pre class="plain">{html.escape(text)}</pre>'
    return str(_renderer.renderer.render(tokens, _renderer.options, {}))


def fenced(text: str) -> str:
    text = clean(text)
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}\n{text}\n{fence}"


def as_inline(text: str) -> str:
    """Markdown that reads as exactly this text, on one line."""
    return re.sub(r"([\\`*_\[\]#|!~$])", r"\\\1", html.escape(printable(text), quote=False))


def as_markdown(text: str) -> str:
    """The text with what is active in it escaped, or else in a code fence. It leaves no fence open."""
    text = clean(text).rstrip("\n")
    if not _ACTIVE.search(text) and "```" not in text and "~~~" not in text:
        return text
    if (tokens := _parse(_blocks_only, text)) is None:
        return fenced(text)
    lines, is_code, closing = text.split("\n"), set[int](), ""
    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            is_code.update(range(*token.map))
            left_open = token.map[1] - token.map[0] == 1 + len(token.content.splitlines())
            closing = f"\n{token.markup}" if token.type == "fence" and not token.level and left_open else ""
    escaped = "\n".join(
        line if at in is_code else _TO_ESCAPE.sub(lambda found: _ESCAPES.get(found["active"], found[0]), line)
        for at, line in enumerate(lines)
    )
    return escaped + closing if _is_inert(escaped + closing) else fenced(text)


def _is_inert(text: str) -> bool:
    """The escaping only guesses where code is, so a parser has the last word."""
    tokens = _parse(_trusting, f"{text}\n\n---")
    if not tokens or tokens[-1].type != "hr":
        return False
    every = (one for token in tokens for one in (token, *(token.children or ())))
    return not any(
        one.type in ("html_block", "html_inline", "image")
        or (one.type == "link_open" and not _renderer.validateLink(str(one.attrs["href"])))
        for one in every
    )
