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

#[cfg(unix)]
#[tokio::test]
async fn a_change_keeps_a_files_owner_and_a_link_that_leads_nowhere() {
    use std::os::unix::fs::{MetadataExt, chown, symlink};
    let project = folder(&[("a.txt", "one")]);
    let (path, link) = (project.path().join("a.txt"), project.path().join("link"));
    let _ = chown(&path, Some(1234), Some(5678)); // Only root can.
    let owner = || path.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();
    symlink("missing", &link).unwrap();

    call(&project, "Edit", edit("one", "1")).await;
    let result = call(&project, "Write", json!({ "file_path": "link", "content": "" })).await;

    assert_eq!((read(&path).as_str(), owner()), ("1", before));
    assert_has!(result, "is a link to a file that does not exist");
    assert!(link.is_symlink());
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

/// The result of the last call, and the file's bytes afterwards.
async fn changing(bytes: &[u8], calls: &[(&str, Value)]) -> (String, Vec<u8>) {
    let project = folder(&[]);
    write(&project.path().join("a.txt"), bytes);
    let result = run_as(trusting(&project), worker(), calls).await.pop().unwrap();
    (result, std::fs::read(project.path().join("a.txt")).unwrap())
}

fn page(offset: usize) -> (&'static str, Value) {
    ("Read", json!({ "file_path": "a.txt", "offset": offset }))
}

fn replace_with(content: &str) -> (&'static str, Value) {
    ("Write", json!({ "file_path": "a.txt", "content": content }))
}

#[tokio::test]
async fn a_write_keeps_the_files_line_ends_and_mark() {
    for (before, sent, after) in [
        ("\u{feff}a\r\nb\r\n", "a\nnew\nmore\n", "\u{feff}a\r\nnew\r\nmore\r\n"),
        ("\u{feff}a\n", "\u{feff}b", "\u{feff}b"),
        ("a\r\nb\n\r\nc\r\n\nd", "new\na\nb\nc\n\nd", "new\r\na\r\nb\nc\r\n\nd"),
        ("a\rb\r", "a\nc\n", "a\rc\r"),
        ("a\n", "a\r\n", "a\r\n"),
        ("", "a\n", "a\n"),
        ("a\r\r\nb\r\r\n", "a\nB\nc\n", "a\r\r\nB\r\r\nc\r\r\n"),
    ] {
        let (_, bytes) = changing(before.as_bytes(), &[page(1), replace_with(sent)]).await;
        assert_eq!(String::from_utf8(bytes).unwrap(), after);
    }
    let (_, bytes) = changing(b"\xff\xfea\0\r\0\n\0", &[page(1), replace_with("é\n")]).await;
    assert_eq!(bytes, b"\xff\xfe\xe9\0\r\0\n\0");
}

#[tokio::test]
async fn an_edit_matches_what_read_showed_and_leaves_every_other_byte() {
    for (before, old, new, after) in [
        ("red\r\ngreen\r\nblue\n", "red\ngreen", "pink\ngreen", "pink\r\ngreen\r\nblue\n"),
        ("a\nb\r\nc\nd\n", "a\nb\nc\n", "a\nB\nc\ne\n", "a\nB\r\nc\ne\nd\n"),
        ("a\r\r\nb\r\r\nc\r\nd", "b\nc", "B\nC", "a\r\r\nB\r\r\nC\r\nd"),
        ("é\r\nb\r\nc", "\nb", "", "é\r\nc"),
        ("a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"),
    ] {
        let (_, bytes) = changing(before.as_bytes(), &[("Edit", edit(old, new))]).await;
        assert_eq!(String::from_utf8(bytes).unwrap(), after);
    }
}

#[tokio::test]
async fn a_file_that_was_not_seen_whole_and_as_it_is_is_not_replaced() {
    let (tall, wide) = ("line\n".repeat(4_500), "x".repeat(3_000));
    for (bytes, pages, expected) in [
        (tall.as_bytes(), &[1][..], "Read on with offset 2001, or change it with Edit"),
        (tall.as_bytes(), &[1, 4_001], "Read on with offset 2001"),
        (tall.as_bytes(), &[9_000], "Read on with offset 1,"),
        (wide.as_bytes(), &[1], "too long to be shown whole"),
        (b"na\xefve\n", &[1], "is not UTF-8, so some of its characters would be lost"),
        (b"text\0more", &[1], "is not a text file"),
    ] {
        let calls: Vec<_> = pages.iter().copied().map(page).chain([replace_with("new")]).collect();
        let (result, after) = changing(bytes, &calls).await;
        assert_has!(result, expected);
        assert_eq!(after, bytes);
    }
    let calls = [page(4_001), page(1), page(2_001), replace_with("new")];
    assert_eq!(changing(tall.as_bytes(), &calls).await, ("Replaced a.txt.".into(), b"new".into()));
}
