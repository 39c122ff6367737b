"""What people say, and the words that Gitea's API has for it."""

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
