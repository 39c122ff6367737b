"""Stops a merge once for a comment that came after the pull request was first shown, such as "do not merge"."""

from collections.abc import Sequence

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Comment, Pull, Review
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.statuses import status_history
from gitea_mcp_py.output.report import Activity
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
    late = await _written_since(repo, pull, reviews, known.first_seen) if known and known.first_seen else []
    were_shown = await call.reads.which_were_shown(text.text_name for text in late)
    if not (unread := [text for text, is_shown in zip(late, were_shown, strict=True) if not is_shown]):
        return []
    me, statuses = await gather(none_if_scope_missing(my_login(call.gitea)), status_history(repo, pull.head.sha))
    ignored = {me, *ACTIONS_BOTS, *(status.creator for status in statuses)}
    return [text for text in unread if text.author not in ignored]


async def show_late_comments(call: Call, repo: Repo, late: Sequence[Comment | Review]) -> str:
    """Word the refusal for late comments. Those that it shows count as seen, if the call ends in an error."""
    shown, room = late[:COMMENTS_SHOWN], call.settings.max_output_bytes // SHARE_OF_A_RESULT
    await mark_authors(call, repo, shown)
    call.error_shows += [text.text_name for text in shown]
    rest = " get_pull_request has the others." if len(late) > len(shown) else ""
    head = f"It has {plural(len(late), 'new comment')} that you have not seen. Call again if it should still be merged."
    return "\n".join([head + rest, *(f"{text.author_label}:\n{fence(clip(text.body, room))}" for text in shown)])


async def _written_since(repo: Repo, pull: Pull, reviews: Sequence[Review], seen: Activity) -> list[Comment | Review]:
    """Return the comments, the reviews with a text and the line comments that are newer than a first sight."""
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
    late = [text for text in texts if text.body.strip() and (text in last or text.created_at.timestamp() > seen.at)]
    return sorted(late, key=lambda text: text.created_at)
