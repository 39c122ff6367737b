"""Each played server, as the behaviours in which it differs from Gitea 1.25."""

from lab.profiles import forgejo, forgejo_actions, identity, lacking, newer, newer_actions, older

# What Gitea gained from 1.23 to 1.25, and Forgejo did not.
_ONLY_IN_LATER_GITEA = (
    lacking.routes(
        "GET /*/actions/jobs",
        "GET /*/actions/runs",
        "POST */actions/runners/registration-token",
        "* R/actions/artifacts*",
        "GET R/actions/jobs*",
        "DELETE R/actions/runs/*",
        "GET R/actions/runs/{run}/*",
        "GET R/actions/workflows*",
        "PUT R/actions/workflows/*",
        "POST R/branch_protections/priority",
        "GET R/contents-ext/*",
        "* R/file-contents",
        "* R/issues/{index}/lock",
        "GET R/licenses",
        "POST R/merge-upstream",
        "GET */signing-key.pub",
        "GET /packages/{owner}/{type}/{name}",
        "GET /packages/*/-/latest",
    ),
    lacking.parameters("GET R/pulls", "base_branch"),
    lacking.fields("Repository", "has_code", "licenses", "allow_manual_merge", "autodetect_manual_merge"),
    lacking.fields("ContentsResponse", "last_author_date", "last_committer_date", "last_commit_message"),
    lacking.fields("GeneralAPISettings", "default_max_response_size"),
    lacking.fields("CreateReleaseOption", "tag_message"),
    lacking.fields("Issue", "time_estimate"),
    older.ignores_reviewers,
    older.ignores_since,
    older.no_lfs_size,
    *older.no_priority,
    older.plain_name_beats_glob,
    older.no_rename,
    older.no_files_of_a_deleted_fork,
    older.short_scope_message,
)

_UP_TO_GITEA_1_22 = (
    *_ONLY_IN_LATER_GITEA,
    lacking.routes(
        "GET R/actions/runs*",
        "GET R/actions/tasks",
        "POST R/actions/workflows/*",
        "GET */actions/runners",
        "* */actions/runners/{runner_id}",
        "PATCH R/branches/*",
        "* R/tag_protections*",
        "POST /orgs/{org}/rename",
        "POST /packages/*",
    ),
    lacking.parameters("GET R/pulls", "poster"),
    lacking.fields("GitBlobResponse", "lfs_oid", "lfs_size"),
    lacking.fields("PullRequest", "requested_reviewers_teams"),
    lacking.fields("Repository", "topics"),
)

GITEA_1_22 = (identity.version("1.22.6"), *_UP_TO_GITEA_1_22)

GITEA_1_21 = (
    identity.version("1.21.11"),
    *_UP_TO_GITEA_1_22,
    lacking.routes(
        "GET R/compare/*",
        "GET R/commits/{sha}/pull",
        "GET R/pulls/{base}/{head}",
        "GET R/actions/secrets",
        "* */actions/variables*",
        "GET */runners/registration-token",
        "* /user/blocks*",
        "* /orgs/{org}/blocks*",
        "* /admin/users/{username}/badges",
    ),
    lacking.fields("Repository", "allow_fast_forward_only_merge", "object_format_name", "projects_mode"),
    older.no_draft_or_counts,
)

GITEA_1_27 = (
    identity.version("1.27.0"),
    lacking.routes("* /activitypub/*", "GET /nodeinfo", "GET */runners/registration-token"),
    newer_actions.ids_in_web_addresses,
    newer_actions.separate_statuses,
    newer_actions.dispatch_names_its_run,
    newer_actions.reruns,
    newer_actions.runs_of_a_workflow,
    newer_actions.members_list_runs,
    newer.always_paged,
    newer.single_assignees,
    newer.content_version,
    newer.renamed_merge_fields,
    newer.replies,
    newer.resolves_threads,
    newer.describes_its_token,
    newer.compare_as_diff,
)

FORGEJO_15_UNNAMED = (
    *_ONLY_IN_LATER_GITEA,
    lacking.routes("* /user/blocks*", "* /orgs/{org}/blocks*", "* /admin/users/{username}/badges"),
    lacking.parameters("GET R/actions/runs", "actor", "branch"),
    forgejo_actions.own_run_format,
    forgejo_actions.logs_by_attempt,
    newer_actions.members_list_runs,
    forgejo.merges_then_refuses_deletion,
    forgejo.blamed_positions,
    forgejo.adds_to_reviews,
    forgejo.deletes_review_comments,
    forgejo.syncs_forks,
    forgejo.minus_means_not,
)
"""For a test that gives it another number."""

FORGEJO_15 = (identity.forgejo("15.0.4+gitea-1.22.0"), *FORGEJO_15_UNNAMED)
