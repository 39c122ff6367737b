"""Adds to the session's record what a call's result or error has shown the model."""

from collections.abc import Sequence

from gitea_mcp_py.output.budget import ShownRow
from gitea_mcp_py.output.place import UNKNOWN_PLACE, Place
from gitea_mcp_py.output.report import Picture, Row, Shown, titled_row
from gitea_mcp_py.output.words import clip
from gitea_mcp_py.server.pager import Paged
from gitea_mcp_py.session.permissions import texts_in
from gitea_mcp_py.session.results import note_message, note_rows
from gitea_mcp_py.toolkit.call import Call


def record_result(call: Call, paged: Paged) -> None:
    """Record what a result shows, and the texts that the model gave to a write."""
    if not call.caller.token:  # without one, nothing is private and nothing can be written
        return
    content, report, record = paged.content, paged.report, call.conversation.record
    if call.writes:
        call.reads.note_own_texts(texts_in(call.permissions.write.arguments))
    if isinstance(content, str):
        _record_printed(call, content)
    if isinstance(content, str) and not report:
        note_message(record, content, map(Place.of, call.journal.repositories))
        return
    source = content.source if isinstance(content, Picture) else report and report.source
    place = source.place if source else UNKNOWN_PLACE
    # A picture or a saved file has no text that could be compared, but it has been read.
    rows = list(paged.rows) if report and not report.is_saved else [ShownRow(Row(""), "", is_finished=False)]
    if report and report.title:
        rows.append(ShownRow(titled_row("", report.title), report.title, is_finished=False))
    if report:
        _record_states(call, [report.shows])
    if report and (not source or "\n" in report.head):  # a head is one line of our own words, unless a tool is careless
        note_message(record, report.head, [place])
    _record_rows(call, rows, place, is_list=bool(report and report.is_list))


def record_error(call: Call, message: str) -> None:
    """Record what an error shows. A task's refusal may be a part of it, or may have lost out to another error."""
    call.reads.note_facts(call.error_shows, by_an_error=True)
    _record_printed(call, message)
    for repository, private in call.guard.stop.private.items() if call.guard.stop else ():
        call.guard.sources.note_warning(repository, private)
    for refusal in call.reads.refusals:
        if refusal.message in clip(message, call.settings.max_output_bytes):
            rows = [ShownRow(row, row.body, is_finished=True) for row in refusal.shown]
            _record_rows(call, rows, UNKNOWN_PLACE, is_list=False)
            if refusal.late_in:
                call.reads.note_late_lines(refusal)
    if call.caller.token:
        note_message(call.conversation.record, message, map(Place.of, call.journal.repositories))


def _record_printed(call: Call, text: str) -> None:
    call.heads.note_printed(text, given=" ".join(texts_in(call.permissions.write.arguments)))


def _record_rows(call: Call, rows: Sequence[ShownRow], place: Place, *, is_list: bool) -> None:
    note_rows(call.conversation, rows, place, is_list=is_list)
    call.reads.note_finished_rows([part.row for part in rows if part.is_finished])
    _record_states(call, [part.row.shows for part in rows if part.is_finished or not part.row.shows.pull])


def _record_states(call: Call, shown: Sequence[Shown]) -> None:
    """Record the heads, failed checks and the like that were shown. A later write may rest on them."""
    call.reads.note_facts(fact for shows in shown for fact in shows.facts)
    for shows in shown:
        if shows.pull:
            call.heads.note_pull(shows.pull)
