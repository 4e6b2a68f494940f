//! The `Worktree` tool, and the host's own way to merge.

use deputize::hook::Decision;
use deputize::session::Merge;

use super::repository::{LINES, Repository, call, isolate, resume, worktree};
use crate::support::*;

#[tokio::test]
async fn a_merge_brings_all_the_work_and_keeps_the_users_own() {
    let repository = Repository::new(&[
        ("shared", LINES),
        ("old/gone", "x"),
        ("swap", "file"),
        ("run.sh", ""),
        ("staged", ""),
    ]);
    let session = repository.session().await;
    let script = "sed -i s/1/theirs/ shared; git commit -qam 'First <result>'; rm -r old swap; mkdir swap; \
        echo in > 'swap/ä b'; chmod +x run.sh; ln -s shared link; head -c 9 /dev/zero > binary";

    let report = isolate(&session, "a", script).await;
    repository.sh("sed -i s/9/ours/ shared; echo mine > staged; git add staged");

    assert_has!(
        report,
        "Not yet in your workspace: binary, link, old/gone, run.sh, shared, swap, swap/ä b\nCommit ",
        " First &lt;result>"
    );
    assert_has!(
        worktree(&session, "diff", "a").await,
        "-1\n+theirs",
        "+++ b/swap/ä b",
        "new mode 100755"
    );
    assert_has!(worktree(&session, "merge", "a").await, "Merged the work of a");
    assert_eq!(
        repository.sh("echo $(cat link swap/*) $(wc -c < binary) $(ls); test -x run.sh; git diff --cached --name-only; git rev-list --count HEAD"),
        "theirs 2 3 4 5 6 7 8 ours in 9 binary link run.sh shared staged swap\nstaged\n1\n"
    );
    assert_eq!(repository.leftovers(), [0; 3]);
    assert_has!(worktree(&session, "merge", "a").await, "a has no worktree");
    assert_has!(resume(&session, "a", "tail -1 shared").await, "Got: ours");
    assert_eq!(
        deputize::testing::Replay::of_session(&session.view())
            .await
            .unwrap()
            .run(repository.builder().allow("Edit"))
            .await
            .unwrap()
            .divergence,
        None
    );
    session.log().await;
}

#[tokio::test]
async fn a_conflict_changes_nothing_and_the_delegate_resolves_it() {
    let repository = Repository::new(&[("shared", LINES), ("other", "")]);
    let session = repository.session().await;
    isolate(&session, "a", "sed -i s/5/theirs/ shared; git commit -qam Mine; echo theirs > other")
        .await;
    repository.sh("sed -i s/5/ours/ shared");
    let everything = format!(
        "git status --short; git for-each-ref; cat * {}/*/*/shared",
        repository.trees.path().display()
    );
    let before = repository.sh(&everything);

    assert_has!(
        worktree(&session, "merge", "a").await,
        "nothing was changed: your workspace conflicts in shared."
    );
    assert_eq!(repository.sh(&everything), before);

    assert_has!(
        resume(&session, "a", "echo $(grep -e ours -e theirs shared; git status --short) end")
            .await,
        "theirs ours end"
    );
    assert_has!(session.mail("a").await, "remove any conflict markers, in: shared.");
    assert_has!(
        worktree(&session, "merge", "a").await,
        "still has conflicts to resolve in: shared"
    );
    resume(&session, "a", "sed -i '/^[<=>]/d' shared").await;
    assert_has!(worktree(&session, "merge", "a").await, "Merged", "other, shared");
    assert_eq!(
        (repository.leftovers(), &*repository.sh("echo $(cat shared other)")),
        ([0; 3], "1 2 3 4 theirs ours 6 7 8 9 theirs\n")
    );
}

#[tokio::test]
async fn nothing_of_the_users_that_is_in_the_way_is_replaced_or_written_through() {
    let outside = folder(&[]);
    let link = format!("ln -s {} new", outside.path().display());
    for users in [
        "echo mine > new",
        "mkdir -p new/file; touch new/file/mine",
        "mkdir new; echo mine > new/file; echo new > .gitignore",
        &link,
    ] {
        let repository = Repository::new(&[]);
        let session = repository.session().await;
        isolate(&session, "a", "mkdir new; echo theirs > new/file").await;
        repository.sh(users);

        let kept = session.runtime.worktrees().await.unwrap().remove(0);

        assert_fits!(kept.merge().await.unwrap(), Merge::Conflict { files, .. } if files == ["new/file"]);
        assert_eq!(repository.sh("grep -Rl theirs new; true"), "");
    }
}

#[tokio::test]
async fn merging_and_discarding_need_leave_to_edit_every_path() {
    type Permit = fn(RuntimeBuilder) -> RuntimeBuilder;
    let refusals: [Permit; 5] = [
        |it| it,
        |it| it.allow("Edit(src/**)"),
        |it| it.allow("Edit").deny("Edit(*.lock)"),
        |it| it.allow("Write").deny("Read(*.lock)"),
        |it| {
            it.allow("Edit")
                .agent(Definition::new("lead", "Leads").tools([
                    "Agent",
                    "Worktree",
                    "Edit(src/**)",
                ]))
                .coordinator("lead")
        },
    ];
    for permit in refusals {
        let repository = Repository::new(&[("src/a", "")]);
        let session = start_with(permit(repository.builder()), "").await;
        isolate(&session, "a", "echo new | tee src/a b.lock").await;

        for action in ["merge", "discard"] {
            assert_has!(worktree(&session, action, "a").await, "that needs leave to edit b.lock");
        }
        assert_eq!((repository.leftovers(), &*repository.sh("git status --short")), ([1; 3], ""));
    }
}

#[tokio::test]
async fn a_merge_of_a_marked_path_waits_for_a_person() {
    let repository = Repository::new(&[]);
    let session = start_with(repository.builder().allow("Edit").ask("Edit(*.lock)"), "").await;
    isolate(&session, "a", "touch plain").await;
    isolate(&session, "b", "touch b.lock").await;
    assert_has!(worktree(&session, "merge", "a").await, "Merged");

    let asked =
        session.ask(json!(["Worktree", { "id": "b", "action": "merge" }]).to_string()).await;

    assert_fits!(asked, Err(Error::Paused(_)));
    assert_eq!(repository.sh("ls"), "plain\n");
    session.decide(1, Decision::approve(), "the test").await.unwrap();
    assert_has!(session.finished().await.unwrap().unwrap().text(), "Merged");
    assert_eq!((repository.leftovers(), &*repository.sh("ls")), ([0; 3], "b.lock\nplain\n"));
}

#[tokio::test]
async fn neither_a_diff_nor_an_outcome_shows_a_denied_file() {
    let repository = Repository::new(&[]);
    let session = start_with(repository.builder().deny("Read(*.key)"), "").await;

    let report = isolate(&session, "a", "echo hush > a.key; echo plain > open").await;
    let diff = worktree(&session, "diff", "a").await;

    assert_has!(report, "Not yet in your workspace: open and 1 more");
    assert_has!(diff, "1 more changed that you may not read", "+plain");
    assert!(!diff.contains("hush") && !diff.contains("a.key"), "{diff}");
}

#[tokio::test]
async fn only_the_owner_has_an_idle_delegates_worktree() {
    let repository = Repository::new(&[]);
    let session = repository.session().await;
    isolate(
        &session,
        "a",
        "git switch -qc side; git commit -q --allow-empty -m Side; git switch -q -; touch new",
    )
    .await;

    assert_has!(worktree(&session, "merge", "main").await, "out of reach");
    assert_has!(call(&session, "Worktree", json!({ "id": "a", "action": "push" })).await, "merge");
    assert_eq!(repository.leftovers(), [1, 1, 2]);
    assert_has!(worktree(&session, "discard", "a").await, "Discarded");
    assert_eq!((repository.leftovers(), &*repository.sh("ls")), ([0; 3], ""));
}

#[tokio::test]
async fn work_comes_home_to_a_workspace_that_is_a_subfolder() {
    let repository = Repository::new(&[("app/a", LINES), (".gitattributes", "* text eol=crlf")]);
    let session = start_with(
        repository.builder().allow("Edit").workspace(repository.main.path().join("app")),
        "",
    )
    .await;
    isolate(&session, "a", "sed -i s/1/one/ a").await;

    assert_has!(worktree(&session, "merge", "a").await, "uncommitted: app/a.");

    assert_eq!(repository.sh("head -2 app/a"), "one\r\n2\r\n");
}

#[tokio::test]
async fn the_session_learns_of_a_merge_that_the_host_makes() {
    let repository = Repository::new(&[]);
    let session = repository.session().await;
    isolate(&session, "a", "echo new > file").await;
    let kept = session.runtime.worktrees().await.unwrap().remove(0);
    let next = session.events().from_seq(session.view().seq().await.unwrap() + 1);

    assert_has!(kept.diff().await.unwrap(), "+new");
    assert_eq!((kept.prune().await, kept.in_use, &*kept.label), (Ok(false), false, "a"));
    assert_fits!(kept.merge().await.unwrap(), Merge::Merged { files, .. } if files == ["file"]);

    assert_eq!(until(next, "worktree.closed").await["kept"], false);
    assert_eq!((repository.leftovers(), &*repository.sh("cat file")), ([0; 3], "new\n"));
    assert_has!(kept.discard().await.unwrap_err(), "it is gone");
}

#[tokio::test]
async fn a_conflict_is_not_resolved_by_doing_nothing_or_by_a_rename() {
    for (content, dodge) in [("\\0", "true"), ("", "git mv file moved")] {
        let repository = Repository::new(&[("file", "base")]);
        let session = repository.session().await;
        isolate(&session, "a", &format!("printf '{content}theirs' > file")).await;
        repository.sh(&format!("printf '{content}ours' > file"));
        assert_has!(worktree(&session, "merge", "a").await, "conflicts in file");

        resume(&session, "a", dodge).await;

        assert_has!(worktree(&session, "merge", "a").await, "still has conflicts to resolve");
        assert_eq!(repository.sh("tr -d '\\0' < file; ls"), "oursfile\n");
    }
}

#[tokio::test]
async fn a_conflict_with_a_file_that_git_ignores_can_be_resolved() {
    let repository = Repository::new(&[(".gitignore", "local")]);
    let session = repository.session().await;
    isolate(&session, "a", "echo theirs > local; git add -f local; git commit -qm Local").await;
    repository.sh("echo ours > local");
    assert_has!(worktree(&session, "merge", "a").await, "conflicts in local");

    resume(&session, "a", "sed -i '/^[<=>]/d' local").await;

    assert_has!(worktree(&session, "merge", "a").await, "Merged");
    assert_eq!(repository.sh("cat local"), "theirs\nours\n");
}

#[tokio::test]
async fn a_merge_that_would_only_lose_work_is_refused() {
    for (work, why) in [
        ("echo new > file; git stash -q; touch other", "left a stash"),
        ("touch ignored", "no file that git tracks"),
    ] {
        let repository = Repository::new(&[("file", ""), (".gitignore", "ignored")]);
        let session = repository.session().await;
        isolate(&session, "a", work).await;

        assert_has!(worktree(&session, "merge", "a").await, why);

        assert_eq!(repository.leftovers(), [1; 3]);
    }
}

#[tokio::test]
async fn a_branch_that_a_person_has_made_or_checked_out_is_not_deleted() {
    for takes in ["git branch $own-mine $own", "git switch -q --ignore-other-worktrees $own"] {
        let repository = Repository::new(&[]);
        let session = repository.session().await;
        isolate(&session, "a", "git commit -q --allow-empty -m Work").await;
        repository.sh(&format!(
            "own=$(git branch --list 'deputize/*' --format='%(refname:short)'); {takes}; \
             git show-ref -q $own-mine && git update-ref refs/heads/$own-mine $(git commit-tree -p $own -m Mine HEAD:); true"
        ));

        assert_has!(worktree(&session, "discard", "a").await, "Discarded");

        assert_eq!(repository.leftovers(), [0, 0, 1], "{takes}");
    }
}

#[tokio::test]
async fn a_file_in_a_folders_place_does_not_show_what_is_denied_in_that_folder() {
    let repository = Repository::new(&[("conf/a.key", "hush")]);
    let session = start_with(repository.builder().deny("Read(*.key)"), "").await;
    isolate(&session, "a", "touch new").await;
    let root = session.runtime.worktrees().await.unwrap().remove(0).worktree.root;
    repository.sh(&format!("cd {}; rm -r conf; touch conf", root.display()));

    let diff = worktree(&session, "diff", "a").await;

    assert!(diff.contains("2 more changed") && !diff.contains("hush"), "{diff}");
}

#[tokio::test]
async fn work_whose_parents_worktree_is_gone_is_merged_into_the_sessions_workspace() {
    let repository = Repository::new(&[]);
    let isolated =
        |name| Reply::call("Agent", with(foreground(name), &json!({ "isolation": "worktree" })));
    let model = ScriptedModel::new()
        .script("main", [isolated("outer"), say("done")])
        .script("outer", [isolated("inner"), say("done")])
        .script("inner", [Reply::call("Bash", json!({ "command": "touch new" })), say("done")]);
    let session = start_with(repository.builder().model(model), "max_depth=2").await;
    session.ask("go").await.unwrap();

    session.runtime.worktrees().await.unwrap().remove(0).merge().await.unwrap();

    assert_eq!((repository.leftovers(), &*repository.sh("ls")), ([0; 3], "new\n"));
}
