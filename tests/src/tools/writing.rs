//! `Write` and `Edit`.

use super::{call, read, run_as, trusting, worker};
use crate::support::*;

fn edit(old: &str, new: &str) -> Value {
    json!({ "file_path": "a.txt", "old_string": old, "new_string": new })
}

#[tokio::test]
async fn write_creates_files_and_replaces_only_what_it_has_read() {
    let project = folder(&[("a.txt", "old")]);
    let put = |path: &str| ("Write", json!({ "file_path": path, "content": "new" }));

    let results = run_as(
        trusting(&project),
        worker(),
        &[put("deep/b.txt"), put("a.txt"), ("Read", json!({ "file_path": "a.txt" })), put("a.txt")],
    )
    .await;

    assert_eq!(
        [&results[0], &results[1], &results[3]],
        ["Created deep/b.txt.", "Not written: a.txt exists. Read it first.", "Replaced a.txt."]
    );
    assert_eq!(
        [read(project.path().join("a.txt")), read(project.path().join("deep/b.txt"))],
        ["new", "new"]
    );
    assert_eq!(std::fs::read_dir(&project).unwrap().count(), 2, "no draft is left");
}

#[tokio::test]
async fn an_edit_that_is_ambiguous_or_stale_changes_nothing() {
    let project = folder(&[("a.txt", "one two two")]);
    for (arguments, expected) in [
        (edit("two", "2"), "2 times"),
        (edit("three", "3"), "is not in a.txt"),
        (edit("", "0"), "must have text"),
    ] {
        assert_has!(call(&project, "Edit", arguments).await, expected);
    }

    call(&project, "Edit", with(edit("two", "2"), &json!({ "replace_all": true }))).await;

    assert_eq!(read(project.path().join("a.txt")), "one 2 2");
}

#[cfg(unix)]
#[tokio::test]
async fn an_edit_keeps_the_files_line_ends_mark_and_mode() {
    use std::os::unix::fs::PermissionsExt;
    let project = folder(&[("a.txt", "\u{feff}one\r\ntwo\r\n")]);
    let path = project.path().join("a.txt");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o750)).unwrap();

    call(&project, "Edit", edit("one\ntwo", "1\n2")).await;

    assert_eq!(
        (read(&path).as_str(), path.metadata().unwrap().permissions().mode() & 0o777),
        ("\u{feff}1\r\n2\r\n", 0o750)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn twenty_five_agents_editing_one_file_lose_no_change() {
    let lines = |word: &str| {
        (1..=25).map(|index| format!("<{word} {index}>\n")).collect::<Vec<_>>().concat()
    };
    let project = folder(&[("a.txt", &lines("todo"))]);
    let model = model_fn(|request| async move {
        let index = request.agent().index();
        Ok(match replies(&request) {
            0 => Reply::call("Edit", edit(&format!("<todo {index}>"), &format!("<done {index}>"))),
            _ => say("ok"),
        })
    });
    let session = start_with(trusting(&project).model(model), "max_concurrent=25").await;

    futures::future::join_all(
        (0..25).map(|index| session.spawn("general-purpose", format!("{index}")).into_future()),
    )
    .await;
    session.quiet().await.unwrap();

    assert_eq!(read(project.path().join("a.txt")), lines("done"));
}

#[tokio::test]
async fn a_write_over_anothers_change_is_refused_even_after_an_edit_of_ones_own() {
    let project = folder(&[("a.txt", "one two")]);
    let overwrite = Reply::call("Write", json!({ "file_path": "a.txt", "content": "mine" }));
    let model = ScriptedModel::new()
        .script(
            "a",
            [
                Reply::call("Read", json!({ "file_path": "a.txt" })),
                spawn_and_wait("b"),
                Reply::call("Edit", edit("one", "1")),
                overwrite,
                say("oh"),
            ],
        )
        .script("b", [Reply::call("Edit", edit("two", "2")), say("ok")]);
    let session = start_with(trusting(&project).model(model), "max_depth=2").await;

    session.hire("a").await.outcome().await.unwrap();

    assert_has!(session.results("a").await[3], "has changed since you read it");
    assert_eq!(read(project.path().join("a.txt")), "1 2");
}

#[tokio::test]
async fn the_changes_of_one_reply_are_made_in_order() {
    let reply = (0..20).fold(
        Reply::call("Write", json!({ "file_path": "a.txt", "content": "<0>" })),
        |reply, step| {
            reply
                .and_call("Edit", edit(&format!("<{step}>"), &format!("<{}>", step + 1)))
                .and_call("Read", json!({ "file_path": "a.txt" }))
        },
    );
    let project = folder(&[]);
    let session = start_with(
        trusting(&project).model(ScriptedModel::new().script("a", [reply, say("ok")])),
        "",
    )
    .await;

    session.hire("a").await.outcome().await.unwrap();

    assert_has!(session.results("a").await[20], "<10>");
    assert_eq!(read(project.path().join("a.txt")), "<20>");
    session.log().await;
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_or_link_writes_outside_the_workspace_or_into_git() {
    let root = folder(&[("outside/keep.txt", "safe"), ("inside/.git/config", "safe")]);
    let (inside, outside) = (root.path().join("inside"), root.path().join("outside"));
    std::os::unix::fs::symlink(&outside, inside.join("link")).unwrap();
    std::os::unix::fs::symlink(outside.join("new.txt"), inside.join("dangling")).unwrap();

    for path in [
        "../outside/new.txt",
        "link/new.txt",
        "link/keep.txt",
        "none/../../outside/new.txt",
        ".git/hooks/pre-commit",
        "dangling/x",
        "dangling",
    ] {
        call(&inside, "Write", json!({ "file_path": path, "content": "harm" })).await;
    }

    assert_eq!(
        [&outside, &inside.join(".git")].map(|it| std::fs::read_dir(it).unwrap().count()),
        [1, 1]
    );
    assert_eq!(read(outside.join("keep.txt")), "safe");
}
