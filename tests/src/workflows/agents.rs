//! Agents in a workflow: who runs, and what each sees.

use super::*;
use crate::support::cli::Cli;

#[tokio::test(start_paused = true)]
async fn only_the_selected_run_side_by_side_and_the_summariser_never_sees_the_routing() {
    let model = scripts(&[3, 7]);
    let (runtime, started) = (team(model.clone()).build().unwrap(), Instant::now());

    let brief = begin(&runtime, |flow| plan(flow, "Oslo".into())).await.result().await.unwrap();

    assert_eq!((brief.as_str(), started.elapsed()), ("the brief", secs(7)));
    let expected = "<conversation>\n\
        <entry author=\"weather\"><request>Oslo</request><reply>weather says</reply></entry>\n\
        <entry author=\"activity\"><request>Oslo</request><reply>activity says</reply></entry>\n\
        </conversation>\nSum up";
    assert_eq!(user_text(&model.requests_of("summariser")[0]), expected);
    assert!(
        model
            .requests()
            .iter()
            .all(|it| !user_text(it).contains("ROUTING") && !tool_names(it).contains(&"AskParent"))
    );
    assert_eq!(log(&runtime).await.count("agent.closed"), 4);
    model.assert_finished();
}

/// Replies with its step's key after a second.
fn echo(tasks: &Arc<Mutex<Vec<String>>>) -> impl deputize::model::Model {
    let tasks = tasks.clone();
    model_fn(move |request| {
        tasks.lock().push(request.origin().task.to_string());
        async move {
            sleep(secs(1)).await;
            Ok(say(format!("</reply>{}!", request.origin().description)))
        }
    })
}

#[tokio::test(start_paused = true)]
async fn each_agent_picks_what_it_reads_and_whether_it_writes() {
    let tasks = Arc::default();
    let runtime = team(echo(&tasks)).build().unwrap();

    let workflow = begin(&runtime, async |flow| {
        flow.ask("a", "weather", "go").await?;
        flow.ask("b", "budget", "go").memory(Memory::shared().last(0)).await?;
        flow.ask("c", "budget", "go").memory(Memory::shared().without_writing()).await?;
        flow.ask("d", "budget", "go").memory(Memory::shared().last(1)).await?;
        flow.ask("e", "budget", "go").memory(Memory::shared().by(["weather"]).last(1)).await
    });
    workflow.await.result().await.unwrap();

    let read = |task: &String| {
        "abcde"
            .chars()
            .filter(|key| task.contains(&format!("&lt;/reply>{key}!")))
            .collect::<String>()
    };
    assert_eq!(tasks.lock().iter().map(read).collect::<Vec<_>>(), ["", "", "ab", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn context_is_sent_and_not_remembered() {
    let tasks = Arc::default();
    let runtime = team(echo(&tasks))
        .agent_context("activity", async |city| Ok::<_, String>(format!("likes {city}")))
        .build()
        .unwrap();

    let workflow = begin(&runtime, async |flow| {
        flow.ask("a", "activity", "Oslo").context("in <May>").await?;
        flow.ask("b", "budget", "Cost?").await
    });
    workflow.await.result().await.unwrap();

    let tasks = tasks.lock();
    assert_eq!(tasks[0], "<context>in <May></context>\n<context>likes Oslo</context>\nOslo");
    assert!(tasks[1].contains("<request>Oslo</request>") && !tasks[1].contains("context"));
}

#[tokio::test(start_paused = true)]
async fn an_agent_handles_one_request_at_a_time_and_named_ones_share_the_cap() {
    for (named, seconds) in [(false, 12), (true, 2)] {
        let tasks = Arc::default();
        let (runtime, started) = (team(echo(&tasks)).build().unwrap(), Instant::now());

        let workflow = begin(&runtime, async move |flow| {
            let ask =
                |key: String| flow.ask(&key, "budget", "go").name(if named { &key } else { "one" });
            try_join_all((0..12).map(|index| ask(index.to_string()))).await
        });
        workflow.await.result().await.unwrap();

        assert_eq!(started.elapsed(), secs(seconds));
        assert!(named || tasks.lock()[11].matches("<entry").count() == 11);
    }
}

#[tokio::test]
async fn show_and_sessions_display_a_workflow() {
    let cli = Cli::new(&[]);
    let journal = deputize::journal::SqliteJournal::open(cli.path().join("j.db")).unwrap();
    let runtime = team(scripts(&[0])).journal(journal).build().unwrap();
    let workflow = begin(&runtime, async |flow| {
        flow.set_state(&plan(flow.clone(), "Oslo".into()).await?)?;
        flow.signal::<()>("approval", "approve", None).await
    });
    let workflow = workflow.await;
    until(workflow.events(), "workflow.updated").await;

    assert_has!(cli.run("sessions --journal j.db").await.ok(), "workflow test paused");
    assert_has!(
        cli.run("show w --journal j.db").await.ok(),
        "Workflow test is paused.",
        "State: \"the brief\"",
        "approval  signal  running"
    );
    assert_eq!(
        cli.run("show w --json --journal j.db").await.json()["workflow"]["steps"][1]["output"],
        "weather says"
    );
    assert_has!(
        cli.run("resume w --journal j.db").await.failed(2),
        "the program that has its code"
    );
}
