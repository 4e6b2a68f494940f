//! Replaying recorded sessions.

use deputize::sim::Simulation;
use deputize::testing::{Replay, Rerun};

use crate::support::cli::Cli;
use crate::support::*;

fn reader(prompt: &str) -> Definition {
    Definition::new("general-purpose", "Reads").prompt(prompt).tools(["Read", "nap"])
}

/// Two delegates read a file, by a relative path and by an absolute one.
async fn record(workspace: &std::path::Path) -> Replay {
    let read = |path: &std::path::Path| Reply::call("Read", json!({ "file_path": path }));
    let model = ScriptedModel::new()
        .script(
            "main",
            [spawn("a").and_call("Agent", foreground("b")), say("waiting"), say("done")],
        )
        .script("a", steps![outage(), nap(5), read("note.txt".as_ref()), say("read")])
        .script(
            "b",
            [
                read(&workspace.canonicalize().unwrap().join("note.txt")).and_call("Missing", "{}"),
                say("read"),
            ],
        );
    let bench =
        start_with(Runtime::builder().model(model).agent(reader("Read.")).workspace(workspace), "")
            .await;
    bench.ask("Go").await.unwrap();
    Replay::of_session(&bench.view()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_session_replays_in_another_folder_and_runs_only_the_tools_that_it_is_told_to() {
    let (replay, naps) = (record(folder(&[("note.txt", "one")]).path()).await, Naps::default());
    let copy = folder(&[("note.txt", "one")]);
    for (rerun, tools_run, napped) in
        [(Rerun::Nothing, 0, 0), (Rerun::Reading, 2, 0), (Rerun::Everything, 3, 1)]
    {
        let today =
            Runtime::builder().agent(reader("Read.")).tool(naps.tool()).workspace(copy.path());
        let replayed = replay.clone().rerun(rerun).run(today).await.unwrap();
        assert_eq!(
            (replayed.divergence, replayed.tools_run, naps.started()),
            (None, tools_run, napped)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_divergence_is_named() {
    let workspace = folder(&[("note.txt", "one")]);
    let replay = record(workspace.path()).await;
    let diverges =
        async |today: RuntimeBuilder| replay.run(today).await.unwrap().divergence.unwrap();
    let usual = || Runtime::builder().agent(reader("Read.")).tool(Naps::default().tool());

    let prompt = diverges(usual().agent(reader("Skim."))).await;
    assert_has!(prompt, "(agent:1), definition/prompt was \"Read.\" and is now \"Skim.\"");
    let no_tool = diverges(Runtime::builder().agent(reader("Read."))).await;
    assert_has!(no_tool.replayed, "Your tools: Read, SendMessage");

    write(&workspace.path().join("note.txt"), "two");
    let file = diverges(usual()).await;
    assert_eq!(
        (file.agent.unwrap().to_string(), &*file.field),
        ("agent:2".into(), "tool.finished/result/content")
    );
    assert_has!(file.replayed, "two");
}

#[tokio::test(start_paused = true)]
async fn no_race_fault_or_crash_in_a_recording_makes_it_diverge() {
    let work = || Tool::from_fn("work", "Takes time.", |_: Value| async { Ok(()) });
    for pattern in ["fanout", "pipeline", "tree", "gossip", "board", "review"] {
        for seed in 1..=8 {
            let simulation = Simulation::new(
                include_str!("../../benches/scenarios/faulty.toml").parse().unwrap(),
            );
            let run = simulation.set("pattern", pattern).unwrap().seed(seed).run().unwrap();
            let lines: String =
                run.first_log().iter().map(|event| json!(event).to_string() + "\r\n").collect();
            let folder = folder(&[("run.jsonl", &lines)]);

            let today = Runtime::builder()
                .agent(Definition::new("coordinator", "Leads."))
                .agent(Definition::new("general-purpose", "Works."));
            let replay =
                Replay::load(folder.path().join("run.jsonl")).unwrap().rerun(Rerun::Nothing);
            let replayed = replay.run(today.tool(work())).await.unwrap();
            assert_eq!(
                (replayed.divergence, replayed.events),
                (None, run.first_log().len() as u64),
                "{pattern} {seed}"
            );
        }
    }
}

#[tokio::test]
async fn the_command_replays_a_session_or_a_file() {
    let cli = Cli::new(&[("project/src/a.rs", "// TODO"), ("project/docs/b.md", "text")]);
    write(
        &cli.path().join("demo.jsonl"),
        cli.run("demo project --json --journal j.db --session s").await.ok(),
    );
    assert_has!(cli.run("replay s --journal j.db").await.ok(), "It is the same", "8 tool calls");
    assert_has!(cli.run("replay demo.jsonl").await.ok(), "It is the same");

    write(&cli.path().join("project/docs/c.md"), "more");
    let ran = cli.run("replay demo.jsonl").await;
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.out, "It diverges at event", "docs/c.md");
    cli.run("replay demo.jsonl --rerun nothing").await.ok();

    write(&cli.path().join("cut.jsonl"), "\n{\"seq\": 1");
    assert_has!(cli.run("replay cut.jsonl").await.failed(2), "cut.jsonl:2");
}

#[tokio::test(start_paused = true)]
async fn a_path_that_only_contains_the_new_workspace_is_no_divergence() {
    let (first, second) = (folder(&[]), folder(&[]));
    let text = format!("src{}.rs", second.path().canonicalize().unwrap().display());
    for workspace in [&first, &second] {
        write(&workspace.path().join("note.txt"), &text);
    }

    let today = Runtime::builder()
        .agent(reader("Read."))
        .workspace(second.path())
        .tool(Naps::default().tool());
    assert_eq!(record(first.path()).await.run(today).await.unwrap().divergence, None);
}
