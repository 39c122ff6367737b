"""Stops a merge once for a comment that came after the pull request was first shown, such as "do not merge"."""

from collections.abc import Sequence
from datetime import datetime

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Comment, Pull, Review
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.statuses import status_history
from gitea_mcp_py.output.report import Activity, version_fact
from gitea_mcp_py.output.words import clip, fence, plural
from gitea_mcp_py.toolkit import Call, Repo
from gitea_mcp_py.toolkit.authors import ACTIONS_BOTS, mark_authors
from gitea_mcp_py.tools.issues.discussion import all_comments
from gitea_mcp_py.tools.pulls.threads import threads_of

SUBMITTED = ("APPROVED", "REQUEST_CHANGES", "COMMENT")
COMMENTS_SHOWN = 5
SHARE_OF_A_RESULT = 12


async def late_comments_on(call: Call, repo: Repo, pull: Pull, reviews: Sequence[Review]) -> list[Comment | Review]:
    """Return the late comments that the conversation has not seen, other than its own and those of CI."""
    known = await call.heads.known_pull(repo.full_name, pull.number)
    if not (known and known.first_seen):
        return []
    texts, late = await _written_since(repo, pull, reviews, known.first_seen)
    are_known, were_shown = await gather(
        call.reads.which_were_shown(version_fact(text.text_name, text.body) for text in texts),
        call.reads.which_were_shown(text.text_name for text in texts),
    )
    # One that was shown with another text has been edited since.
    unread = [
        text
        for text, is_known, was_shown in zip(texts, are_known, were_shown, strict=True)
        if not is_known and (was_shown or text in late)
    ]
    if not unread:
        return []
    me, statuses = await gather(none_if_scope_missing(my_login(call.gitea)), status_history(repo, pull.head.sha))
    ignored = {me, *ACTIONS_BOTS, *(status.creator for status in statuses)}
    return [text for text in unread if text.author not in ignored]


async def show_late_comments(call: Call, repo: Repo, late: Sequence[Comment | Review]) -> str:
    """Word the refusal for late comments. Those that it shows count as seen, if the call ends in an error."""
    shown, room = late[:COMMENTS_SHOWN], call.settings.max_output_bytes // SHARE_OF_A_RESULT
    await mark_authors(call, repo, shown)
    whole = [text for text in shown if clip(text.body, room) == text.body]
    call.error_shows += [version_fact(text.text_name, text.body) for text in whole]
    advice = "Read all of that with get_pull_request." if len(whole) < len(late) else "That stops a merge only once."
    head = f"It has {plural(len(late), 'new or edited comment')} that you have not seen. {advice}"
    return "\n".join([head, *(f"{text.author_label}:\n{fence(clip(text.body, room))}" for text in shown)])


async def _written_since(
    repo: Repo, pull: Pull, reviews: Sequence[Review], seen: Activity
) -> tuple[list[Comment | Review], list[Comment | Review]]:
    """Return the comments and reviews that have a text, oldest first, and those that are newer than a first sight."""
    comments, threads = await gather(
        none_if_scope_missing(all_comments(repo, pull.number)) if pull.comments else skip(),
        threads_of(repo, pull.number, reviews),
    )
    submitted = sorted(
        (review for review in reviews if review.state in SUBMITTED), key=lambda review: review.created_at
    )
    # In the second of the first sight, only the counts tell which came later.
    last_comments = (comments or [])[seen.comments :]
    last_reviews = submitted[len(submitted) - max(pull.review_count - seen.reviews, 0) :]
    review_ids = {review.id for review in last_reviews}
    line_comments = [comment for thread in threads for comment in thread.comments]
    last = [*last_comments, *last_reviews, *(one for one in line_comments if one.pull_request_review_id in review_ids)]
    texts: list[Comment | Review] = [*(comments or ()), *submitted, *line_comments]
    texts = sorted((text for text in texts if text.body.strip()), key=lambda text: text.created_at)
    return texts, [text for text in texts if text in last or _written_at(text).timestamp() > seen.at]


def _written_at(text: Comment | Review) -> datetime:
    # Gitea also touches a line comment when a push makes it outdated, and a review when it turns stale.
    return text.updated_at if type(text) is Comment and text.updated_at else text.created_at
