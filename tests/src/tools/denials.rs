//! `deny`: from code, flags, the config and Claude Code's settings.

use deputize::Config;
use deputize::hook::Approval;
use deputize::journal::{MemoryJournal, SqliteJournal};

use super::{run_as, trusting, worker};
use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

const FILES: [&str; 7] =
    [".env", "a.pem", "odd[", "secrets/a", "src/.env", "src/sample.pem", "src/secrets/b"];

fn project() -> tempfile::TempDir {
    folder(&FILES.map(|file| (file, "hush")))
}

fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({ "file_path": path }))
}

/// The files that cannot be read, which must be those that no search finds.
async fn hidden(builder: RuntimeBuilder) -> Vec<&'static str> {
    let searches = [("Glob", json!({ "pattern": "*" })), ("Grep", json!({ "pattern": "hush" }))];
    let results = run_as(builder, worker(), &[&searches[..], &FILES.map(read)].concat()).await;
    let is_hidden = |(file, result): &(&str, &String)| {
        let found = [0, 1].map(|search| results[search].lines().any(|line| line == *file));
        assert_eq!(found, [result.contains("hush"); 2], "{file}");
        !found[0]
    };
    FILES.into_iter().zip(&results[2..]).filter(is_hidden).map(|(file, _)| file).collect()
}

#[tokio::test]
async fn paths_are_denied_in_the_forms_that_claude_code_documents() {
    let project = project();
    let root = project.path().display();
    for (patterns, expected) in [
        (".env", &[".env", "src/.env"][..]),
        ("./.env", &[".env", "src/.env"]),
        ("/.env", &[".env"]),
        ("//**/.env", &[".env", "src/.env"]),
        ("secrets/**", &["secrets/a", "src/secrets/b"]),
        ("/secrets/**", &["secrets/a"]),
        ("src/secrets/**", &["src/secrets/b"]),
        ("src/*.pem", &["src/sample.pem"]),
        (&format!("/{root}/secrets"), &["secrets/a"]),
        (&format!("{root}/*.pem"), &["a.pem"]),
        ("odd[", &["odd["]),
        ("*.pem !sample.pem", &["a.pem"]),
        ("!sample.pem *.pem", &["a.pem", "src/sample.pem"]),
        ("/src/*.pem !sample.pem", &["src/sample.pem"]),
        ("secrets/** !secrets/a", &["secrets/a", "src/secrets/b"]),
    ] {
        let rules = patterns.split(' ').map(|pattern| format!("Read({pattern})"));
        assert_eq!(
            hidden(rules.fold(trusting(&project), RuntimeBuilder::deny)).await,
            expected,
            "{patterns}"
        );
    }
}

#[tokio::test]
async fn an_allowance_is_not_widened_with_them() {
    let project = project();
    let builder = Runtime::builder().workspace(project.path());

    let results = run_as(
        builder,
        worker().tools(["Read(secrets/**)"]),
        &["secrets/a", "src/secrets/b"].map(read),
    )
    .await;

    assert_eq!(results, ["     1\thush", "Your tool list does not allow src/secrets/b."]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_flag_keeps_a_delegate_from_a_file_by_name_by_link_and_by_search() {
    let cli = Cli::new(&[("keys/a.pem", "hush"), ("open.txt", "plain"), ("other", "hush too")]);
    for (link, target) in [("link", "keys/a.pem"), ("folder", "keys"), ("b.pem", "other")] {
        std::os::unix::fs::symlink(target, cli.path().join(link)).unwrap();
    }
    let calls =
        ["keys/a.pem", "link", "folder/a.pem", "keys/../b.pem", "gone.pem", "keys", "open.txt"]
            .map(read);
    let reply =
        calls.into_iter().fold(Reply::default(), |reply, (tool, it)| reply.and_call(tool, it));
    let reply = reply
        .and_call("Grep", json!({ "pattern": "hush$|plain" }))
        .and_call("Grep", json!({ "pattern": "hush", "path": "link" }))
        .and_call("Write", json!({ "file_path": "new.pem", "content": "" }));
    let mock =
        Mock::playing([spawn_and_wait("a"), reply, say("ok"), say("ok")].map(Into::into)).await;

    cli.run(&format!(
        "run go --model openai-chat:m --base-url {} --allow Write --deny Read(*.pem)",
        mock.url
    ))
    .await
    .ok();

    let seen = mock.seen();
    let (refused, others): (Vec<_>, Vec<_>) =
        seen[2].results().into_iter().partition(|it| it.contains("does not allow"));
    assert_eq!((refused.len(), others), (7, vec!["[It is empty.]", "     1\tplain", "open.txt"]));
}

#[tokio::test]
async fn g11_a_denial_wins_over_an_allowance_and_an_approver_at_any_depth() {
    let project = project();
    let attempts = Reply::call("Write", json!({ "file_path": "new", "content": "" }))
        .and_call("Read", read("a.pem").1)
        .and_call("Agent", with(foreground("x"), &json!({ "subagent_type": "Explore" })))
        .and_call("nap", json!({ "seconds": 0 }));
    let model = ScriptedModel::new()
        .script("a", [spawn_and_wait("deep"), say("ok")])
        .script("deep", [attempts, say("ok")]);
    let builder = trusting(&project).allow("Read(a.pem)").approver(|_| async { Approval::Allow });
    let builder = ["Edit", "Read(*.pem)", "Agent(Explore)", "nap"]
        .into_iter()
        .fold(builder, RuntimeBuilder::deny);
    let session = start_with(builder.model(model), "max_depth=3").await;

    session.hire("a").await.outcome().await.unwrap();

    let results = session.results("deep").await;
    for (result, expected) in
        results.iter().zip(["no tool \"Write\"", "does not allow", "Explore", "no tool \"nap\""])
    {
        assert_has!(result, expected);
    }
    assert_eq!(session.log().await.count("agent.spawned"), 3);
}

#[tokio::test]
async fn a_resumed_session_keeps_its_denials_and_obeys_new_ones() {
    let (project, journal) = (project(), MemoryJournal::new());
    let reads = ["a.pem", ".env", "secrets/a"]
        .map(read)
        .into_iter()
        .fold(Reply::default(), |all, (tool, it)| all.and_call(tool, it));
    let builder = |rule| trusting(&project).journal(journal.clone()).deny(rule);
    let first = start_with(builder("Read(*.pem)").model(ScriptedModel::new()), "").await;
    first.suspend().await;

    let runtime = builder("Read(.env)")
        .model(ScriptedModel::new().script("main", [reads, say("ok")]))
        .build()
        .unwrap();
    let session = runtime.resume(first.id()).await.unwrap();
    session.ask("go").await.unwrap();

    let results = Bench { runtime, session, naps: Naps::default() }.results("main").await;
    assert_eq!(
        results.iter().map(|it| it.contains("hush")).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[tokio::test]
async fn a_workspaces_files_can_deny_but_not_allow_or_undo_a_denial() {
    let project = project();
    let settings = r#"{ "model": "x", "permissions": { "allow": ["Write"], "deny": ["Read(./.env)", "WebSearch", "Read(!a.pem)"] } }"#;
    write(&project.path().join(".claude/settings.json"), format!("\u{feff}{settings}\r\n"));
    write(
        &project.path().join(".claude/settings.local.json"),
        r#"{ "permissions": { "deny": ["Read(/secrets)"] } }"#,
    );
    let path = project.path().join("deputize.toml");
    write(&path, "[permissions]\nallow = ['Write']\ndeny = ['Read(sample.*)']");
    let with = |config| {
        Runtime::builder()
            .workspace(project.path())
            .agents_of_project(&project)
            .config(config)
            .deny("Read(a.pem)")
    };
    let found = || with(Config::discover(&project).unwrap().unwrap());
    let put = [("Write", json!({ "file_path": "new", "content": "" }))];

    assert_eq!(hidden(found()).await, [".env", "a.pem", "secrets/a", "src/.env", "src/sample.pem"]);
    assert_has!(run_as(found(), worker(), &put).await[0], "you have no tool");
    assert_has!(
        found().check().diagnostics()[0],
        "deputize.toml:2: a config file that was only found cannot allow"
    );
    assert_eq!(run_as(with(Config::load(&path).unwrap()), worker(), &put).await, ["Created new."]);
}

#[test]
fn a_denial_that_would_do_nothing_is_reported() {
    assert_has!(
        Runtime::builder().deny("Raed(*.pem)").build().unwrap_err(),
        "did you mean \"Read\""
    );
    for (settings, expected) in [
        (
            "{\n\"permissions\": {\"deny\": [\"Read(a)\",]}}",
            "settings.json:2: its denials cannot be read: trailing comma",
        ),
        (r#"{"permissions": {"deny": "Read(a)"}}"#, "expected a sequence"),
    ] {
        let project = folder(&[(".claude/settings.json", settings)]);
        assert_has!(Runtime::builder().denials_of_project(&project).build().unwrap_err(), expected);
    }
    let project = folder(&[
        (".claude/settings.json", r#"{"permissions": {"deny": ["Read(a"]}}"#),
        (".claude/settings.local.json", "\n"),
        ("deputize.toml", "[permissions]\n\ndeny = ['Read(a']"),
    ]);
    assert_has!(
        Runtime::builder().denials_of_project(&project).check().diagnostics()[0],
        "so it denies nothing"
    );
    assert_has!(Config::discover(&project).unwrap_err(), "deputize.toml:3:");
}

#[tokio::test]
async fn no_file_tool_sees_the_journal() {
    let project = folder(&[("a.txt", "")]);
    let journal = SqliteJournal::open(project.path().join("j.db")).unwrap();
    let calls = [
        read("."),
        ("Glob", json!({ "pattern": "*" })),
        read("j.db"),
        ("Grep", json!({ "pattern": "", "path": "j.db-wal" })),
        ("Write", json!({ "file_path": "j.db-journal", "content": "" })),
    ];

    let results = run_as(trusting(&project).journal(journal), worker(), &calls).await;

    assert_eq!(results[..2], ["a.txt", "a.txt"]);
    assert!(results[2..].iter().all(|it| it.contains("does not allow")), "{results:?}");
}
