//! The HTML report. `tests/interop` opens it in a browser.

use deputize::report::Report;
use deputize::sim::Simulation;

use crate::support::cli::Cli;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_page_has_a_lane_and_a_thread_for_each_agent_and_the_critical_path() {
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![
                after(1, spawn_and_wait("a").and_call("Agent", foreground("b"))),
                after(2, say("done"))
            ],
        )
        .script("a", steps![after(3, nap(4)), say("found")])
        .script("b", [after(5, say("also"))]);
    let bench = start(model, "max_concurrent=1").await;
    bench.ask("Go").await.unwrap();

    let page = Report::of_session(&bench.view()).await.unwrap().to_string();
    assert_eq!([page.matches("class=\"lane\"").count(), page.matches("<aside").count()], [3, 3]);
    // b waited for a's permit, so the path goes through both.
    assert_has!(
        page,
        "On the critical path: model 11 s, tool 4 s.",
        "queued for 7 s, from 1 s",
        "cap of 1",
        "<pre>found</pre>"
    );
}

#[tokio::test(start_paused = true)]
async fn text_from_models_stays_text() {
    let markup = "</pre>\"'><script>alert(1)</script>";
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                Reply::call(
                    "Agent",
                    json!({ "description": markup, "prompt": markup, "run_in_background": false }),
                )
                .and_call(markup, markup),
                say(markup),
            ],
        )
        .script("agent:1", [ModelError::new(ModelErrorKind::Rejected, markup)]);
    let bench = start(model, "").await;
    bench.ask(markup).await.unwrap();

    let page = Report::of_session(&bench.view()).await.unwrap().to_string();
    assert!(!page.contains("<script") && !page.contains("\"'>"), "{page}");
    assert_has!(page, "&#60;script&#62;alert(1)");
}

#[test]
fn a_large_swarm_is_shown_in_aggregate() {
    let run = Simulation::new("pattern = 'fanout'\nagents = 2000".parse().unwrap()).run().unwrap();
    let page = Report::of_simulation(&run).to_string();
    assert_eq!(page.matches("class=\"lane\"").count(), 41);
    assert_has!(page, "2,000 completed", "1,951 to 2,000", "Time in the queue");
}

#[tokio::test]
async fn each_command_writes_its_page() {
    let cli =
        Cli::new(&[("src/a.rs", "// TODO"), ("swarm.toml", "pattern = 'fanout'\nagents = 4")]);
    let commands = [
        ("demo --journal j.db --session s --report", "survey-1"),
        ("report s --journal j.db -o", "survey-1"),
        ("sim swarm.toml --report", "Virtual time"),
        ("sim swarm.toml --seeds 1..3 --report", "3 seeds"),
        (
            "sim swarm.toml --sweep max_concurrent=1..6 --report",
            "Past max_concurrent=4, more buys little",
        ),
        ("sim swarm.toml --sweep max_concurrent=1..2 --report", "max_concurrent=2, still gains"),
    ];
    for (command, part) in commands {
        cli.run(&format!("{command} page.html")).await.ok();
        assert_has!(std::fs::read_to_string(cli.path().join("page.html")).unwrap(), part);
        std::fs::remove_file(cli.path().join("page.html")).unwrap();
    }
}
