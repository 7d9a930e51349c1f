"""What one fault did, and the table of them all."""

from collections import Counter
from dataclasses import dataclass, field

_COLUMNS = "Fault|Acknowledged|Lost|Duplicated|Stuck|Limits passed|Late|Recovery|`db check`|Result"


@dataclass
class Report:
    name: str
    acknowledged: int = 0
    lost: int = 0
    duplicated: int = 0
    stuck: int = 0
    late: int = 0
    recovery_s: float = 0  # The longest, if the fault struck more than once.
    outbox: tuple[int, int] = (0, 0)  # Transactions committed, and rolled back.
    database_faults: str = ""
    limits_passed: Counter = field(default_factory=Counter)
    wrongs: Counter = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self):
        counts = Counter(lost=self.lost, stuck=self.stuck) + self.limits_passed + self.wrongs
        found = [f"{what}: {count:,}" for what, count in counts.items()]
        return [*found, f"db check: {self.database_faults}"] if self.database_faults else found

    @property
    def details(self):
        outbox = "{:,} outbox transactions committed and {:,} rolled back".format(*self.outbox)
        return "; ".join([*self.notes, outbox] if any(self.outbox) else self.notes)

    def cells(self):
        passed = self.limits_passed.total()
        counts = self.acknowledged, self.lost, self.duplicated, self.stuck, passed, self.late
        return [
            f"`{self.name}`",
            *(f"{count:,}" for count in counts),
            f"{self.recovery_s:.1f} s",
            "faults" if self.database_faults else "clean",
            "FAILED" if self.failures else "passed",
        ]


def table(reports):
    """In Markdown, and aligned so that it reads well on a terminal too."""
    head, *body = rows = [_COLUMNS.split("|"), *(report.cells() for report in reports)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |"
        for row in (head, ["-" * width for width in widths], *body)
    )
