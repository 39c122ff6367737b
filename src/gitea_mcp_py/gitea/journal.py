"""What one call has done and noticed. Its result, or its error, reports this."""

from collections import Counter
from dataclasses import dataclass, field

from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.words import list_some, plural

MANY_PAGES = 4


@dataclass
class Journal:
    accepted_writes: list[Request] = field(default_factory=list)
    unanswered_writes: list[Request] = field(default_factory=list)
    """Writes that are under way, or whose answer was lost."""
    repositories: set[str] = field(default_factory=set)
    """The repositories that the call has sent a request to."""
    request_count: int = 0
    finished_writes: int = 0
    """How many writes have ended, in whatever way."""
    _remarks: list[str] = field(default_factory=list)
    _unreadable_counts: Counter[str] = field(default_factory=Counter)
    _unreadable_types: set[type] = field(default_factory=set)
    _scanned_counts: dict[str, int] = field(default_factory=dict)

    @property
    def has_written(self) -> bool:
        return bool(self.accepted_writes or self.unanswered_writes)

    def remark(self, text: str) -> None:
        """Add a sentence to the call's result, whether that is an answer or an error."""
        self._remarks.append(text)

    def note_unreadable(self, item_type: type, route: Route, count: int) -> None:
        """Record that some items of a list could not be read."""
        if count:
            self._unreadable_counts[route.path] += count
            self._unreadable_types.add(item_type)

    def forget_unreadable(self) -> None:
        self._unreadable_counts.clear()
        self._unreadable_types.clear()

    def has_unreadable(self, *item_types: type) -> bool:
        return not self._unreadable_types.isdisjoint(item_types)

    def note_scan(self, route: Route, count: int, page_size: int = PAGE_SIZE) -> None:
        """Record that a list was read in full to filter or sort it, if that took many requests."""
        if count > MANY_PAGES * page_size:
            name = "/".join(route.segments[3:] if route.repository else route.segments)
            self._scanned_counts[name] = max(count, self._scanned_counts.get(name, 0))

    def remarks(self) -> str:
        """Return every remark, gap and long scan, each in brackets."""
        remarks = list(self._remarks)
        for path, count in self._unreadable_counts.items():
            remarks.append(f"Not shown: {plural(count, 'item')} of {path} could not be read.")
        if scans := [f"{count} entries of {name}" for name, count in sorted(self._scanned_counts.items())]:
            remarks.append(f"To filter or sort, this server read {list_some(scans, 3)}.")
        return " ".join(f"({remark})" for remark in dict.fromkeys(remarks))
