"""How the harness names a session from its first message, which shortening that message must not change."""

import re

_ESCAPES = (
    re.compile(r"(?s)(?:\x1b\]|\x9d).*?(?:\x07|\x1b\\|\Z)"),
    re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"),
    re.compile(r"\x1b[@-_]"),
    re.compile(
        r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]"
    ),
)
_WORD = re.compile(r"[^\t\n\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+")
"""Between JavaScript's white space, which is not Python's."""


def utf8_prefix(text: str, size: int) -> str:
    """The longest prefix of at most `size` bytes that splits no code point."""
    data = text[: size + 1].encode(errors="surrogatepass")
    while size < len(data) and data[size] & 0xC0 == 0x80:
        size -= 1
    return data[:size].decode(errors="surrogatepass")


def _title_words(text: str, count: int) -> list[str]:
    for pattern in _ESCAPES if _ESCAPES[-1].search(text) else ():  # the last finds the start of any other
        text = pattern.sub("", text)
    return [found[0] for _, found in zip(range(count), _WORD.finditer(text), strict=False)]


def fallback_title(text: str, words: int, size: int) -> str:
    """What the harness calls a session until a model has named it."""
    return utf8_prefix(" ".join(_title_words(text, words)), size).rstrip(" ")


def title_ends_early(text: str, words: int, size: int) -> bool:
    """Whether the fallback title is complete within the first few characters, whatever follows them."""
    start = text[: 2 * size + 16]
    found = _title_words(start, words + 1)
    return not re.search("[\x1b\x9b\x9d]", start) and (len(found) > words or len(" ".join(found)) > size)


def keeps_title(text: str, prefix: str, words: int, size: int) -> bool:
    if title_ends_early(prefix, words, size):
        return True
    return fallback_title(text, words, size) == fallback_title(prefix, words, size)
