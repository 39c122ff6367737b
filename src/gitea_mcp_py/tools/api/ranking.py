"""Ranks the API's operations by what a plain request means."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

STOP_WORDS = """a an the this that these those it its to of in on at for from with into by and or is are was be been do
does did have has can could i we you me our their there please some someone somebody as so now directly everything"""

PLAIN_VERBS = "list show get add create new make set change what"

# Words that tell which method is meant.
METHOD_WORDS = {
    "GET": "list show get view see read what which who whom whose how when where is are did does find search look "
    "check browse display download fetch count many much available",
    "POST PUT": "add create new make upload start open set give grant store save invite send register publish attach "
    "import post write put log record trigger run request ask assign define generate submit enable link "
    "rerun retry resolve",
    "PATCH PUT": "change edit update modify rename fix set close reopen correct move adjust replace switch mark make "
    "archive unarchive deactivate disable suspend overwrite rotate reorder turn bump point",
    "DELETE": "delete remove drop revoke cancel clear kick leave withdraw erase purge rid off away discard undo reset "
    "wipe destroy detach longer",
}

# Each line has phrases that people use, a colon, the API's words for them, and any methods that they imply.
SYNONYMS = """
repository, project, codebase: repo
organisation, organization, company: org
pr, pull request, merge request: pull
ticket, bug, task: issue
person, people, account, someone, profile: user
my, mine, am i, who am i, myself, i have: user authenticated
group, squad: team
hour, minute, time spent, timesheet, worklog, effort, worked: time tracked
log hour, log time, log work, book time, track time: time tracked POST
timer, clock, stopwatch: stopwatch
stop timer, stop clock, stop stopwatch: stopwatch stop POST
star, favourite, favorite, bookmark: starred star PUT
unstar: starred DELETE
who starred, stargazer, how many star: stargazer GET
watch, subscribe, get notified, notify me: subscription PUT
unwatch, unsubscribe, mute, stop watching: subscription DELETE
watcher, who watching, who watch: subscriber subscription GET
follow: following PUT
unfollow, stop following: following DELETE
who can push, who has access, who can write, who can access, contributor, outside collaborator: collaborator GET
access, permission, right, role: collaborator permission team
invite: collaborator member PUT
add user team, add member team, add someone team, put team: team member PUT
kick, belong, join, leave, staff, who team, who org, who organization, who organisation: member
protect, stop pushing, force push, prevent: protection POST
require approval, require review, lock down, branch rule: protection POST
protected, rule, ruleset: protection
webhook, callback, slack, discord, delivery: hook
pre receive, post receive, server side hook: hook git
deploy key: key repo
ssh, public key: key
pgp, signing key: gpg key
api key, password, credential: secret
env, environment, var, config value: variable
ci, pipeline, build, automation: action workflow run
trigger, manually, kick off, dispatch: dispatch workflow POST
turn off, pause, deactivate: disable
turn on, resume, activate, reenable: enable
agent, worker, build machine, executor: runner
build output, build result: artifact
output, console: log job
check, green, red, pass, passing, ci result: status
docker, container, image, npm, pypi, maven, nuget, helm, crate, registry: package
binary, attachment, attach, screenshot, installer, download: asset attachment
changelog, release note, ship: release
newest, most recent, last: latest
sprint, iteration, roadmap: milestone
colour: color
category: label
tag commit: tag POST
keyword, subject: topic
emoji, thumb, react, like, upvote, heart: reaction
thumb up, thumb down, react, upvote: reaction POST
inbox, unread, alert, mention: notification
reply, respond, answer: comment POST
remark, discussion, conversation: comment
take off, take away, take out: remove DELETE
pin, stick, sticky: pin POST
assigned, assignable, assign: assignee
merged: merge
tagged: tag
labelled, labeled: label
released, published: release
reviewed: review
followed, follower: follower following
subscribed, watched, watching: subscription
mirrored, mirroring: mirror
unpin: pin DELETE
lock, freeze: lock PUT
unlock: lock DELETE
blocking, blocked, blocker, depend, wait for, waiting on, prerequisite: dependency issue
due, due date: deadline
ban, block user, spammer, harass: block user PUT
unblock, unban: block DELETE
history, event, happened: timeline activity commit revision
activity, feed, recent, been doing: activity feed
contribution, calendar: heatmap
fork: fork POST
forked: fork GET
up to date, upstream, sync fork, catch up: upstream update POST
sync, refresh: sync mirror POST
import, github, gitlab, bitbucket: migrate
backup, replicate: push mirror
hand over, ownership, new owner, move repo: transfer POST
scaffold, from template, boilerplate: generate template POST
archive, unarchive, read only: archived
private, public, visibility: private visibility
zip, tarball, source code: archive
picture, logo, icon, photo: avatar
bio, theme, preference, display name: setting
mail, address: email
create user, add user, new user, create account, new account: admin user POST
deactivate, suspend, disable account, disable user: active prohibit login admin PATCH
personal access token, pat, api token: token
oauth, app: application oauth2
review my, to review, reviewer: requested reviewer
approve, reject: review POST
approval: review
dismiss: dismissal POST
folder, directory, file: content file
diff, difference, between: compare diff
written in, programming: language
licence: license
doc, documentation: wiki
render, preview: markdown markup POST
scheduled, maintenance, garbage: cron
server, instance: version setting
find, look up, look for: search
"""

IN_LAST_SEGMENT, IN_PATH, IN_SUMMARY, IN_FIELDS = 1.0, 0.7, 0.55, 0.35
RIGHT_METHOD = 2.2
UNASKED_SEGMENT = 0.45
UNLIKELY = 1.2
IN_A_REPOSITORY = 0.7

WORD = re.compile(r"[a-z0-9]{2,}|\bi\b")
PLURAL = re.compile(r"(?<=ch|sh|us|ss)es$|(?<=..[^su])s$|(?<=^pr)s$")
COMMAND = re.compile(r"(?i)\s*\w+ (this|that|the|these|an?|my|our|it|all|\d+)\b")


class Rankable(Protocol):
    @property
    def method(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def field_names(self) -> list[str]: ...


T = TypeVar("T", bound=Rankable)


class Meaning(NamedTuple):
    ideas: list[set[str]]
    """One set for each thing that the request mentions, with the words that could stand for it."""
    methods: set[str]


@dataclass(frozen=True)
class Ranking(Generic[T]):
    operations: Sequence[T]

    def rank(self, request: str) -> list[tuple[float, T]]:
        """Return each operation that matches the request with its score, the best first."""
        meaning = _interpret(request)
        said = set().union(*meaning.ideas)
        asks_for_list = request.lstrip().lower().startswith("list")
        scored = []
        for operation, weights in zip(self.operations, self._weights, strict=True):
            score = sum(_score(idea, weights) for idea in meaning.ideas)
            if score:
                scored.append((score + _bonus(operation, meaning, said, asks_for_list=asks_for_list), operation))
        return sorted(scored, key=lambda pair: -pair[0])

    @cached_property
    def _weights(self) -> list[dict[str, float]]:
        """Return the weight of each word of each operation. It depends on where the word occurs, and how rare it is."""
        places = []
        for operation in self.operations:
            *outer, last = _path_words(operation.path) or [[]]
            groups = (
                (IN_FIELDS, _words(" ".join(operation.field_names))),
                (IN_SUMMARY, _words(operation.summary)),
                (IN_PATH, [word for part in outer for word in part]),
                (IN_LAST_SEGMENT, last),
            )
            places.append({word: weight for weight, words in groups for word in words})
        counts = Counter(word for words in places for word, weight in words.items() if weight > IN_FIELDS)
        for words in places:
            for word in words:
                words[word] *= math.log(1 + len(places) / (counts[word] + 3))
        return places


def _score(idea: set[str], weights: Mapping[str, float]) -> float:
    """Score one idea against an operation's words. The best match counts in full, and the others a third each."""
    best, *others = sorted((weights.get(word, 0) for word in idea), reverse=True)
    return best + sum(others) / 3


def _bonus(operation: Rankable, meaning: Meaning, said: set[str], *, asks_for_list: bool) -> float:
    """Return what is added to the score for the method and for the shape of the path."""
    fit = -UNASKED_SEGMENT * sum(word not in said for part in _path_words(operation.path) for word in part)
    if operation.method in meaning.methods:
        fit += RIGHT_METHOD
    if asks_for_list and operation.summary.lower().startswith("list"):
        fit += RIGHT_METHOD / 2
    if operation.path.startswith(("/admin", "/activitypub")) and "admin" not in said:
        fit -= UNLIKELY
    if operation.path.startswith("/repos/{"):
        fit += IN_A_REPOSITORY
    return fit


def _interpret(request: str) -> Meaning:
    """Work out which things a request mentions, and which HTTP methods it asks for."""
    words = _words(request[:300])
    text = f" {' '.join(words)} "
    ideas = {word: {word} for word in words if word not in _words(f"{STOP_WORDS} {PLAIN_VERBS}")}
    # The first verb or phrase in the request decides the method. If two start at one place, the longer wins.
    intents = [(text.index(f" {word} "), 0, methods) for word in words if (methods := _methods_by_verb().get(word))]
    for phrase, api_words, methods in _parse_synonyms():
        if found := phrase.search(text):
            ideas.setdefault(found[0].strip(), set()).update(api_words)
            if methods:
                intents.append((found.start(), -len(found[0]), methods))
    if COMMAND.match(request):
        intents.append((0, 1, {"POST", "PUT", "PATCH"}))
    return Meaning(list(ideas.values()), min(intents, key=lambda intent: intent[:2])[2] if intents else {"GET"})


@cache
def _parse_synonyms() -> list[tuple[re.Pattern[str], set[str], set[str]]]:
    """Compile the table of synonyms. A phrase may have up to three other words in it, as in "hand this repo over"."""
    table = []
    for line in SYNONYMS.strip().split("\n"):
        phrases, _, meant = line.partition(": ")
        methods = {word for word in meant.split() if word.isupper()}
        api_words = set(_words(" ".join(word for word in meant.split() if word not in methods)))
        for phrase in phrases.split(", "):
            table.append((re.compile(" " + r"(?: \w+){0,3}? ".join(_words(phrase)) + " "), api_words, methods))
    return table


@cache
def _methods_by_verb() -> dict[str, set[str]]:
    verbs = defaultdict(set)
    for methods, words in METHOD_WORDS.items():
        for word in _words(words):
            verbs[word].update(methods.split())
    return dict(verbs)


def _path_words(path: str) -> list[list[str]]:
    return [_words(part) for part in path.split("/") if "{" not in part and part not in ("", "-", "new")]


@lru_cache(maxsize=4096)
def _words(text: str) -> list[str]:
    """Split a text into lower-case words, without plural endings."""
    return [PLURAL.sub("", word.replace("cies", "cy").replace("ries", "ry")) for word in WORD.findall(text.lower())]
