//! Delegates that another runtime runs.

use deputize::Remote;
use deputize::definition::Isolation;
use deputize::journal::MemoryJournal;
use deputize::testing::Replay;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock};

/// A runtime with the definition `far`, whose work is done at `url`.
fn near(url: &str) -> RuntimeBuilder {
    Runtime::builder()
        .remote("Studio", Remote::new(url).token("sesame"))
        .agent(Definition::new("far", "Is elsewhere").remote("studio"))
}

/// A server, and the URL of its poet.
async fn studio(naps: &Naps) -> (Listening, String) {
    let server = listen(Server::new(&team(naps).build().unwrap()).token("sesame")).await;
    let url = format!("{}/agents/poet", server.a2a_url());
    (server, url)
}

#[tokio::test]
async fn a_remote_delegate_is_spawned_asks_and_is_messaged_like_any_other() {
    let (_server, url) = studio(&Naps::default()).await;
    let spawn = with(foreground("r"), &json!({ "subagent_type": "far", "prompt": "vague" }));
    let model = model_fn(move |request| {
        let last = request.last_text().unwrap_or_default();
        std::future::ready(Ok(match replies(&request) {
            0 => Reply::call("Agent", &spawn),
            _ if last.contains("Which one?") => send("r", "the red"),
            _ => say(last),
        }))
    });
    let bench = start_with(near(&url).model(model), "").await;
    assert_has!(
        bench.ask("go").await.unwrap().text(),
        "<status>completed",
        "poet heard: vague",
        "the red"
    );
    assert_has!(bench.results("main").await[0], "in the background");

    let receipt = bench.send("r", "once more").await.unwrap();
    assert_has!(bench.run(receipt).outcome().await.unwrap().text, "vague", "the red", "once more");
    let tasks: Vec<_> =
        bench.log().await.all("remote.attached").iter().map(|it| it["task"].clone()).collect();
    assert_fits!(&tasks[..], [asked, answered, next] if asked == answered && next != asked);
    let replayed = Replay::of_session(&bench.view()).await.unwrap().run(near(&url)).await.unwrap();
    assert_eq!(replayed.divergence, None);
}

#[tokio::test]
async fn it_holds_a_permit_and_a_stop_cancels_its_task() {
    let naps = Naps::default();
    let (_server, url) = studio(&naps).await;
    let bench = start_with(near(&url), "max_concurrent=1").await;
    let first = bench.spawn("far", "nap").await.unwrap();
    let second = bench.spawn("far", "roses").await.unwrap();
    until(bench.events(), "remote.attached").await;
    eventually(|| naps.in_flight() == 1).await;
    assert_eq!(bench.state_of("agent:2").await, AgentState::Queued);

    bench.stop(first.agent()).await.unwrap();
    assert_eq!(naps.in_flight(), 0);
    assert_eq!(first.outcome().await.unwrap().status, Status::Stopped);
    assert_eq!(&*second.outcome().await.unwrap().text, "poet heard: roses");
    assert_eq!(bench.log().await.count("warning"), 0);
}

#[tokio::test]
async fn isolation_sends_the_prompt_along_and_never_escapes_read_only() {
    let (_server, url) = studio(&Naps::default()).await;
    let bench =
        start_with(near(&url).agent(Definition::new("critic", "Judges").prompt("Be harsh.")), "")
            .await;
    let task = bench.spawn("critic", "roses").isolation(Isolation::Remote).await.unwrap();
    assert_eq!(&*task.outcome().await.unwrap().text, "poet heard: Be harsh.\n\nroses");
    assert_fits!(
        bench.spawn("Explore", "x").isolation(Isolation::Remote).await,
        Err(Error::Refused(Refusal::NotRemote { .. }))
    );

    let alone = start(obliging(), "").await;
    assert_fits!(
        alone.spawn("general-purpose", "x").isolation(Isolation::Remote).await,
        Err(Error::Refused(Refusal::UnknownRemote { .. }))
    );
}

#[tokio::test]
async fn a_remote_that_dies_or_refuses_gives_one_failed_outcome() {
    let naps = Naps::default();
    let (server, url) = studio(&naps).await;
    let stranger =
        start_with(near(&url).remote("studio", Remote::new(&url).token("wrong")), "").await;
    assert_has!(stranger.spawn("far", "hi").await.unwrap().outcome().await.unwrap().status, "401");

    let bench = start_with(near(&url), "retry_window=1s").await;
    assert_has!(
        bench.spawn("far", "fail").await.unwrap().outcome().await.unwrap().status,
        "failed: It failed: bad request"
    );
    let task = bench.spawn("far", "nap").await.unwrap();
    eventually(|| naps.in_flight() == 1).await;
    drop(server);
    assert_fits!(
        task.outcome().await.unwrap().status,
        Status::Failed { failure: Failure::Provider, .. }
    );
    let log = bench.log().await;
    assert_eq!(log.count("run.finished"), 2);
    assert!(!json!(log.0).to_string().contains("sesame"));
}

#[tokio::test]
async fn after_a_crash_it_reattaches_and_sends_nothing_again() {
    let (release, asked) = (Arc::new(tokio::sync::Notify::new()), Arc::new(Mutex::new(Vec::new())));
    let (released, heard) = (release.clone(), asked.clone());
    let slow = model_fn(move |request| {
        heard.lock().push(user_text(&request));
        let released = released.clone();
        async move {
            released.notified().await;
            Ok(say("at last"))
        }
    });
    let server = listen(Server::new(&Runtime::builder().model(slow).build().unwrap())).await;
    let journal = MemoryJournal::new();
    let first = start_with(near(&server.a2a_url()).journal(journal.clone()), "").await;
    first.spawn("far", "roses").await.unwrap();
    until(first.events(), "remote.attached").await;
    first.runtime.shutdown().await;

    let runtime = near(&server.a2a_url()).journal(journal).build().unwrap();
    let session = runtime.resume(first.id()).await.unwrap();
    release.notify_one();
    session.quiet().await.unwrap();
    let ended = Log::of(&session.view()).await.checked().all("run.finished");
    assert_fits!(&ended[..], [only] if only["outcome"]["text"] == "at last");
    assert_eq!(*asked.lock(), ["roses"]);
}

#[tokio::test]
async fn a_remote_process_that_is_killed_and_restarted_gives_one_outcome() {
    let far_model = Mock::playing([
        Reply::call("Glob", json!({ "pattern": "*" })).into(),
        Answer::Stall,
        say("the far answer").into(),
    ])
    .await;
    let near_model = Mock::start(|seen| match seen.replies() {
        0 => Reply::call("Agent", with(background("r"), &json!({ "isolation": "remote" }))),
        _ => say(seen.mail()),
    });
    let (near_model, far, near) = (near_model.await, Cli::new(&[]), Cli::new(&[]));
    let serve = async |address: &str| {
        let mut server = far.spawn(&format!(
            "serve --listen {address} --model openai-chat:m --base-url {}",
            far_model.url
        ));
        let line = BufReader::new(server.stderr.as_mut().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        (server, line.rsplit_once("http://").unwrap().1.to_owned())
    };

    let (mut server, address) = serve("0").await;
    let run = format!(
        "run go --session s --remote http://{address} --model openai-chat:m --base-url {}",
        near_model.url
    );
    let (ran, _server) = tokio::join!(near.run(&run), async {
        eventually(|| far_model.seen().len() == 2).await;
        server.kill().await.unwrap();
        serve(&address).await
    });

    let answer = ran.ok();
    assert_has!(answer, "<result>the far answer</result>");
    assert_eq!(answer.matches("<task-notification>").count(), 1);
    assert_eq!(near.log("s").await.agents("run.finished"), ["agent:1", "main"]);
    let asked: Vec<usize> =
        far_model.seen().iter().map(crate::support::mock::Seen::replies).collect();
    assert_eq!(asked, [0, 1, 1], "only the call that was in flight is made again");
}

#[test]
fn only_a_trusted_config_adds_a_remote() {
    let files = [
        ("deputize.toml", "[remotes.studio]\nurl = \"http://127.0.0.1:1\"\n"),
        (".deputize/agents/far.md", "---\ndescription: Far\nremote: Studio\n---\n"),
    ];
    let project = folder(&files);
    let warnings = |config| {
        let files = Runtime::builder().config(config).agents_of_project(&project).check();
        files.diagnostics().iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    };
    assert_has!(
        warnings(deputize::Config::discover(&project).unwrap().unwrap()),
        "cannot add a remote",
        "this remote is not set up"
    );
    assert_eq!(warnings(deputize::Config::load(project.path().join("deputize.toml")).unwrap()), "");
    for url in ["http://me:hunter2@127.0.0.1", "http://127.0.0.1/?key=hunter2", "me:hunter2@[x"] {
        let refused = Runtime::builder().remote("r", Remote::new(url)).build().unwrap_err();
        assert!(!refused.to_string().contains("hunter2"), "{refused}");
    }
}

#[tokio::test]
async fn mail_to_a_busy_remote_follows_its_task_and_loses_no_answer() {
    let (_server, url) = studio(&Naps::default()).await;
    let bench = start_with(near(&url), "").await;
    let task = bench.spawn("far", "roses").await.unwrap();
    bench.send(task.agent(), "violets").await.unwrap();

    let outcome = task.outcome().await.unwrap();
    assert!(outcome.text.starts_with("poet heard: roses\n\npoet heard: roses"), "{outcome:?}");
    assert_has!(outcome.text, "violets");
}

#[tokio::test]
async fn a_message_is_sent_again_only_if_the_remote_cannot_have_taken_it() {
    use axum::http::{HeaderMap, StatusCode};
    use axum::routing;

    for (status, said, is_sent_again) in
        [(401, "401", false), (504, "504", false), (503, "503", true)]
    {
        let (posts, listener) =
            (Arc::new(Mutex::new(0)), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (counted, url) = (posts.clone(), format!("http://{}", listener.local_addr().unwrap()));
        let card = async |headers: HeaderMap| {
            let url = format!("http://{}/", headers["host"].to_str().unwrap());
            axum::Json(json!({ "name": "gateway", "url": url, "protocolVersion": "0.3.0" }))
        };
        let refuse = move || {
            *counted.lock() += 1;
            std::future::ready(StatusCode::from_u16(status).unwrap())
        };
        let routes = axum::Router::new()
            .route("/.well-known/agent-card.json", routing::get(card))
            .route("/", routing::post(refuse));
        tokio::spawn(axum::serve(listener, routes).into_future());
        let bench = start_with(near(&url), "retry_window=2s").await;

        assert_has!(bench.spawn("far", "hi").await.unwrap().outcome().await.unwrap().status, said);
        assert_eq!(*posts.lock() > 1, is_sent_again, "{status}");
    }
}
