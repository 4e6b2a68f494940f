//! Agent files as people publish them.

use deputize::definition::Isolation;
use deputize::model::Effort;

use super::{faults, first_request, load};
use crate::support::*;

fn awkward() -> RuntimeBuilder {
    Runtime::builder().agents_from(fixture("awkward"))
}

#[test]
fn each_awkward_file_gives_its_stated_result() {
    let files = awkward().check();

    let read =
        |name: &str| &files.agents().iter().find(|it| it.path.ends_with(name)).unwrap().definition;
    let tools = |name: &str| read(name).tools.as_ref().map(|tools| tools.join(" | "));
    assert_eq!(tools("colon-in-description.md").unwrap(), "Read | Grep");
    assert_has!(read("colon-in-description.md").description, ": ");
    assert_eq!(tools("unindented-examples.md").unwrap(), "Read | Glob");
    assert!(read("unindented-examples.md").description.ends_with("</example>"));
    assert_eq!(tools("bare-star.md"), None);
    assert_eq!(tools("empty-tools.md").unwrap(), "");
    assert_eq!(read("patterns.md").tools.as_ref().unwrap().len(), 5);
    assert_eq!(tools("windows-saved.md").unwrap(), "Read | Grep");
    assert_eq!(files.agents().len(), 7);
    assert_has!(faults(&files), "Error unclosed.md:1:", "Warning foreign-tools.md:");
}

#[tokio::test]
async fn an_empty_or_foreign_tool_list_leaves_only_the_tools_for_talking() {
    let files = awkward().check();
    for name in ["empty-tools.md", "foreign-tools.md"] {
        let definition =
            &files.agents().iter().find(|it| it.path.ends_with(name)).unwrap().definition;

        let request = first_request(awkward(), &definition.name).await;

        assert_eq!(tool_names(&request), ["SendMessage", "AskParent"]);
    }
}

#[test]
fn every_documented_key_is_honoured() {
    let text = "---\nname: full\ndescription: Has it all\ntools: [Read, Grep]\ndisallowedTools: Grep\nmodel: sonnet\n\
        effort: high\nmaxTurns: 7\nbackground: true\nisolation: worktree\nskills:\n  - style\ncolor: Blue\n\
        permissionMode: plan\n---\n\nThe prompt.\n";
    let files = load(&[
        ("full.md", text),
        ("style/SKILL.md", "---\ndescription: House style\n---\nBe brief."),
    ]);

    let mut expected = Definition::new("full", "Has it all")
        .prompt("The prompt.")
        .tools(["Read", "Grep"])
        .deny(["Grep"])
        .model("sonnet")
        .effort(Effort::High)
        .max_turns(7)
        .background()
        .isolation(Isolation::Worktree)
        .skills(["style"])
        .read_only();
    expected.color = Some("blue".into());
    assert_eq!((&files.agents()[0].definition, faults(&files).as_str()), (&expected, ""));
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let clean = "---\nname: a\ndescription: Reads\ntools: Read, Grep\n---\nOne.\nTwo.\n";
    let expected = load(&[("a.md", clean)]).agents()[0].definition.clone();
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("\n\n{}", clean.replace("---\n", "---  \n")),
        clean.replace("tools:", "Tools :").replace("name:", "NAME:"),
        clean.replace("Read, Grep", "Read Grep"),
        clean.replace("Read, Grep", "\"Read\"; 'Grep',"),
        clean.replace("Read, Grep", "\n- Read\n\n- Grep # to search"),
        clean.replace("tools", "allowed-tools"),
    ] {
        assert_eq!(load(&[("A.MD", &text)]).agents()[0].definition, expected, "{text:?}");
    }
}

#[test]
fn a_restriction_that_is_not_honoured_is_never_silent() {
    let with_line = |line: &str| {
        faults(&load(&[("a.md", &format!("---\nname: a\ndescription: d\n{line}\n---\n"))]))
    };

    assert_has!(with_line("sandbox: strict"), "Warning a.md:4:", "not honoured");
    assert_has!(with_line("permissionMode: bypassPermissions"), "Warning a.md:4:", "only the host");
    assert_has!(with_line("tool: Read"), "Error a.md:4:", "did you mean \"tools\"");
    assert_has!(with_line("maxTurns: lots"), "Error a.md:4:", "whole number");
    assert_has!(with_line("disallowedTools: Bash(rm"), "Error a.md:4:");
}

#[test]
fn other_markdown_is_skipped_and_a_broken_file_stops_no_other() {
    let files = load(&[
        ("README.md", "# Agents\n\n---\nname: not one\n---\n"),
        ("broken.md", "---\nname: broken\n"),
        ("deep/er/good.md", "---\ndescription: Named by its file\n---\n"),
    ]);

    assert_eq!(files.agents().iter().map(|it| &*it.definition.name).collect::<Vec<_>>(), ["good"]);
    assert_eq!(files.diagnostics().len(), 1);
}

#[test]
fn a_huge_file_or_expanding_yaml_is_refused() {
    let huge = format!("---\nname: huge\n---\n{}", "x".repeat(1 << 20));
    let bomb = (1..30)
        .map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1))
        .collect::<Vec<_>>()
        .concat();

    let files = load(&[
        ("huge.md", &huge),
        ("bomb.md", &format!("---\nname: bomb\nk0: &k0 x\n{bomb}---\n")),
    ]);

    assert_eq!(files.agents(), []);
    assert_has!(faults(&files), "1 MiB", "expand without bound");
}

#[tokio::test]
async fn the_later_source_wins_a_name_and_the_warning_says_so() {
    let agent = |prompt: &str| format!("---\nname: Explore\ndescription: d\n---\n{prompt}");
    let project = folder(&[
        (".claude/agents/a.md", &agent("claude")),
        (".deputize/agents/b.md", &agent("deputize")),
        ("more/c.md", &agent("named")),
    ]);
    let base = || Runtime::builder().agents_of_project(project.path());
    let named = || base().agents_from(project.path().join("more"));

    assert_has!(faults(&base().check()), "is also defined in", "b.md wins");
    assert_eq!(first_request(base(), "Explore").await.system(), "deputize");
    assert_eq!(first_request(named(), "Explore").await.system(), "named");
    assert_eq!(
        first_request(named().agent(Definition::new("Explore", "code")), "Explore").await.system(),
        "code"
    );
}

#[tokio::test]
async fn a_broken_override_withdraws_what_it_was_to_replace() {
    let project = folder(&[(
        "narrow.md",
        "---\nname: general-purpose\ndescription: Reads\ntols: Read\n---\n",
    )]);
    let session =
        start_with(Runtime::builder().model(ScriptedModel::new()).agents_from(project.path()), "")
            .await;

    assert_fits!(
        session.spawn("general-purpose", "x").await,
        Err(Error::Refused(Refusal::UnknownDefinition { .. }))
    );
}

#[tokio::test]
async fn the_hosts_model_wins_over_the_coordinators_which_wins_over_the_configs() {
    let project = folder(&[("deputize.toml", "model = 'ollama:config'")]);
    let config = deputize::Config::discover(&project).unwrap().unwrap();
    let builder = || {
        Runtime::builder()
            .config(config.clone())
            .agent(Definition::new("lead", "Leads").model("ollama:own"))
            .coordinator("lead")
    };

    for (builder, expected) in [(builder(), "own"), (builder().model("ollama:host"), "host")] {
        let main = start_with(builder, "").await.view().agent("main").await.unwrap();
        assert_eq!(main.origin.model.as_ref().unwrap().name(), expected);
    }
}
