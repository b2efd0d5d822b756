"""Where rules record what they find."""

from msgspec import Struct, field

from dshwatch.formats.traits import Traits
from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Unknown
from dshwatch.problems.variants import Variant

_MAX_VARIETIES, _MAX_UNKNOWNS = 12, 200
"""Findings of one code with different details. Past that they are counted together."""

Place = tuple[int, int]
"""A line number and a seq."""
_Variety = tuple[str, str, bool, Unknown | None, Variant | None, bool]


class _Tally(Struct):
    quote: str | None
    rows: list[int] = field(default_factory=list)
    seqs: list[int] = field(default_factory=list)
    finding: Finding | None = None
    """Made when it is asked for, and kept until the next occurrence."""


class Ledger:
    __slots__ = ("_found", "after_hole", "in_damaged_turn", "line", "row", "seq", "traits")

    def __init__(self, traits: Traits) -> None:
        self.traits = traits
        self.row = self.seq = 0
        self.line = b""
        """The row being checked: its line number, its last seq and its bytes."""
        self.in_damaged_turn = self.after_hole = False
        self._found: dict[Code, dict[_Variety, _Tally]] = {}

    @property
    def here(self) -> Place:
        return self.row, self.seq

    def report(
        self,
        what: Code | Variant,
        text: str = "",
        *,
        at: Place | None = None,
        writer: str = "",
        upgrade_only: bool | None = None,
        unknown: Unknown | None = None,
        only_in_use: bool = False,
        quote: str | None = None,
        quote_first: bool = False,
    ) -> None:
        """`text` is the detail for a code, and the subject for a variant.

        A finding quotes the error for its first row, unless the harness meets a later row `quote_first`.
        """
        traits, variant = self.traits, None
        if isinstance(what, Variant):
            code, variant = what.way.code, what
            text, quote = what.way.detail.format(text), what.error(traits.version).format(text)
        else:
            code = what
        problem = CATALOGUE[code]
        reach = problem.follows_damage_in
        if (reach and self.in_damaged_turn) or (reach == "log" and self.after_hole):
            return
        varieties = self._found.setdefault(code, {})
        upgrade_only = traits.migrates and (problem.upgrade_only if upgrade_only is None else upgrade_only)
        unknown = unknown if traits.still_growing else None
        key = (text[:200], writer[:80], upgrade_only, unknown, variant, only_in_use)
        if key not in varieties and len(varieties) >= (_MAX_UNKNOWNS if unknown else _MAX_VARIETIES):
            key = ("and others", "", upgrade_only, unknown and Unknown("use", "others"), variant, only_in_use)
        tally = varieties.get(key) or varieties.setdefault(key, _Tally(quote))
        tally.finding = None
        if quote and (quote_first or not tally.quote):
            tally.quote = quote
        row, seq = at or self.here
        if not tally.rows or tally.rows[-1] != row:
            tally.rows.append(row)
            if row:
                tally.seqs.append(seq)

    def suppress_followups(self, hole: bool = False) -> None:
        """A row is unusable or missing: do not blame the rows after it for that."""
        self.in_damaged_turn = True
        self.after_hole |= hole

    def fork(self) -> Ledger:
        """An empty ledger for what holds only as long as the log ends here."""
        ledger = Ledger(self.traits)
        ledger.row, ledger.seq, ledger.after_hole = self.row, self.seq, self.after_hole
        return ledger

    def findings(self) -> list[Finding]:
        found = []
        for code, varieties in self._found.items():
            for (detail, writer, upgrade_only, unknown, variant, only_in_use), tally in varieties.items():
                tally.finding = tally.finding or Finding(
                    code,
                    detail,
                    writer=writer,
                    upgrade_only=upgrade_only,
                    unknown=unknown,
                    count=len(tally.rows),
                    seqs=tally.seqs.copy(),
                    rows=tally.rows.copy(),
                    variant=variant,
                    quote=tally.quote,
                    only_in_use=only_in_use,
                )
                found.append(tally.finding)
        return found
