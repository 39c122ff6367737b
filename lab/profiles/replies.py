"""A reply in a review's thread, made in the only way that Gitea 1.25 has: a review of one comment on the same line."""

from lab.profiles.description import Json
from lab.profiles.engine import Request, read
from lab.proxy import Answer


def reply_on_line(request: Request, comment: Json, status: int) -> Answer:
    """On the real servers the reply belongs to the thread's own review. Here it has a review to itself."""
    made = request.to("POST R/pulls/{index}/reviews").carrying({"event": "COMMENT", "comments": [comment]}).send()
    if made.status != 200:
        return made
    stored = read(request.to(f"GET R/pulls/{{index}}/reviews/{read(made)['id']}/comments").send())
    return Answer.of(stored[-1], status)
