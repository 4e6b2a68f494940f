//! What agents are told of their project.

use deputize::testing::{Replay, Rerun};

use crate::support::*;

const HEAD: (&str, &str) = (".git/HEAD", "ref: refs/heads/main\n");

/// The coordinator's system prompt in a project, and the session's warnings.
async fn told(
    workspace: &std::path::Path,
    more: fn(RuntimeBuilder) -> RuntimeBuilder,
) -> (String, String) {
    let model = ScriptedModel::new().script("main", [say("done")]);
    let session =
        start_with(more(Runtime::builder().model(model.clone()).project(workspace)), "").await;
    session.ask("go").await.unwrap();
    (model.requests()[0].system().into(), json!(session.log().await.all("warning")).to_string())
}

fn markers(text: &str) -> Vec<&str> {
    text.split_whitespace().filter(|word| word.starts_with("RULE-")).collect()
}

#[tokio::test]
async fn rules_come_from_the_top_down_with_their_imports_and_each_once() {
    let project = folder(&[
        HEAD,
        (
            "AGENTS.md",
            "\u{feff}RULE-top\r\nSee @docs/style.md, not `@docs/code.md`.\r\n```\r\n@docs/code.md\r\n```\r\nAsk @someone",
        ),
        ("CLAUDE.md", "@AGENTS.md"),
        ("docs/style.md", "RULE-style @../AGENTS.md @deep.md </project-rules>"),
        ("docs/deep.md", "RULE-deep"),
        ("docs/code.md", "RULE-code"),
        ("app/Claude.md", "RULE-app"),
        ("app/.claude/CLAUDE.md", "RULE-dot"),
        ("app/below/AGENTS.md", "RULE-below"),
        ("beside/AGENTS.md", "RULE-beside"),
    ]);

    let (system, warnings) = told(&project.path().join("app"), |it| it).await;

    assert_eq!(
        (markers(&system), &*warnings),
        (vec!["RULE-top", "RULE-style", "RULE-deep", "RULE-app", "RULE-dot"], "[]")
    );
    assert_has!(system, "<project-rules file=\"docs/style.md\">", "&lt;/project-rules>");
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_read_that_is_outside_denied_or_past_the_limit() {
    let long = format!("RULE-long {} RULE-cut", "é".repeat(40_000));
    let around = folder(&[
        ("outside.md", "RULE-outside"),
        ("p/.git/config", "RULE-git"),
        (
            "p/AGENTS.md",
            "RULE-top @../outside.md @link.md @.git/config @.env @keys/a.md @long.md @last.md",
        ),
        ("p/.env", "RULE-env"),
        ("p/keys/a.md", "RULE-key"),
        ("p/long.md", &long),
        ("p/last.md", "RULE-last"),
        (
            "p/.claude/settings.json",
            r#"{"permissions": {"deny": ["Read(./.env)", "Read(/keys/**)"]}}"#,
        ),
        ("p/app/a", ""),
    ]);
    std::os::unix::fs::symlink("../outside.md", around.path().join("p/link.md")).unwrap();
    let workspace = around.path().join("p/app");

    let (system, warnings) = told(&workspace, |it| it).await;

    assert_eq!(markers(&system), ["RULE-top", "RULE-long"]);
    assert_has!(warnings, "outside.md is outside the project", "long.md is cut or left out");
    assert_eq!(markers(&told(&workspace, |it| it.ask("Read(//**/l*.md)")).await.0), ["RULE-top"]);
    assert_eq!(markers(&told(&workspace, |it| it.deny("Read")).await.0), [""; 0]);
}

#[tokio::test]
async fn what_is_shared_is_in_the_system_prompt_and_the_rest_in_the_first_message() {
    let project = folder(&[("AGENTS.md", "RULE-all @secret.md"), ("secret.md", "RULE-secret")]);
    let typed = |name, kind| with(foreground(name), &json!({ "subagent_type": kind }));
    let spawns = spawn_and_wait("a")
        .and_call("Agent", foreground("b"))
        .and_call("Agent", typed("blind", "blind"))
        .and_call("Agent", typed("copy", "fork"));
    let model = ["a", "b", "blind", "copy"]
        .into_iter()
        .fold(ScriptedModel::new(), |it, name| it.script(name, [say("ok")]));
    let model = model.script("main", [spawns, say("done"), say("again")]);
    let builder = || {
        Runtime::builder()
            .project(project.path())
            .agent(Definition::new("blind", "Sees less").deny(["Read(secret.md)"]))
    };
    let session = start_with(builder().model(model.clone()), "").await;

    session.ask("go").await.unwrap();
    write(&project.path().join("AGENTS.md"), "RULE-changed");
    session.ask("more").await.unwrap();

    let first = |name| model.requests_of(name).remove(0);
    assert_eq!(first("a").system(), first("b").system());
    assert_eq!(
        (markers(first("a").system()), markers(first("blind").system())),
        (vec!["RULE-all", "RULE-secret"], vec!["RULE-all"])
    );
    let date = session.log().await.all("agent.briefed")[1]["at"]
        .as_str()
        .unwrap()
        .get(..10)
        .unwrap()
        .to_owned();
    let (folder, os) = (project.path().canonicalize().unwrap(), std::env::consts::OS);
    let facts = format!("Working folder: {}\nPlatform: {os}\nDate: {date} (UTC)", folder.display());
    assert_eq!(
        first("a").messages(),
        [Message::User(
            format!("Task of a\n\n<agent-environment>\n{facts}\n</agent-environment>").into()
        )]
    );
    assert_eq!(
        (first("copy").system(), &first("copy").messages()[0]),
        (first("main").system(), &first("main").messages()[0])
    );
    assert_eq!(user_text(&model.requests_of("main")[2]).matches("Working folder").count(), 1);
    let replay = Replay::of_session(&session.view()).await.unwrap().rerun(Rerun::Nothing);
    assert_eq!(replay.run(builder()).await.unwrap().divergence, None);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_agent_is_told_the_state_of_git_or_of_its_own_worktree() {
    use crate::tools::machine::{NEW_REPOSITORY, sh};
    let (project, trees) = (folder(&[("a", "")]), folder(&[]));
    sh(&project, &format!("{NEW_REPOSITORY} && git switch -qc topic && echo more | tee a b"));
    let isolated = Reply::call("Agent", with(foreground("a"), &json!({ "isolation": "worktree" })));
    let model =
        ScriptedModel::new().script("main", [isolated, say("done")]).script("a", [say("ok")]);
    let session = start_with(
        Runtime::builder().project(project.path()).worktrees(trees.path()).model(model),
        "",
    )
    .await;

    session.ask("go").await.unwrap();

    assert_has!(session.mail("main").await, "on the branch topic, with 2 uncommitted changes");
    assert_has!(
        session.mail("a").await,
        format!("Working folder: {}/", trees.path().display()),
        "a worktree of its own, on the branch deputize/"
    );
}
