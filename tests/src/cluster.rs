//! The library on PostgreSQL and Temporal. `tests/failover` starts the servers, and runs these.

use deputize::cluster::{Cluster, Temporal, Worker};
use deputize::journal::{JournalError, PostgresJournal};
use deputize::workflow::{Flow, WorkflowError};
use futures::future::{join_all, try_join_all};
use tokio::task::JoinHandle;

use crate::support::*;

/// A journal in a schema of its own. The servers come with some that are empty.
async fn journal(schema: &str) -> PostgresJournal {
    let url =
        format!("{}?options=-csearch_path%3D{schema}", std::env::var("TEST_POSTGRES").unwrap());
    let racing = try_join_all((0..4).map(|_| PostgresJournal::connect(&url))).await;
    racing.unwrap().remove(0)
}

/// A runtime that counts its model's calls, on a queue of its own. "hang" never gets a reply.
async fn join(queue: &str, calls: &Arc<Mutex<Vec<String>>>) -> (Runtime, Cluster) {
    let calls = calls.clone();
    let model = model_fn(move |request| {
        let last = request.last_text().unwrap_or_default().to_owned();
        calls.lock().push(last.clone());
        async move {
            if last == "hang" {
                std::future::pending().await
            } else {
                Ok(say(format!("re: {last}")))
            }
        }
    });
    let runtime = Runtime::builder().model(model).journal(journal("shared").await).build().unwrap();
    let temporal = Temporal::new(std::env::var("TEST_TEMPORAL").unwrap()).queue(queue);
    let cluster = Cluster::connect(&runtime, temporal).await.unwrap();
    (runtime, cluster)
}

struct Running(tokio::sync::oneshot::Sender<()>, JoinHandle<Result<(), Error>>);

impl Running {
    fn start(worker: Worker) -> Self {
        let (stop, stopped) = tokio::sync::oneshot::channel();
        Self(stop, tokio::spawn(worker.workflow("greet", greet).run(stopped)))
    }

    async fn stop(self) {
        drop(self.0);
        self.1.await.unwrap().unwrap();
    }
}

type Greeted = (String, Option<u32>, Option<u32>);

async fn greet(flow: Flow, name: String) -> Result<Greeted, WorkflowError> {
    let greeting = flow.ask("hello", "general-purpose", name).await?;
    Ok((
        greeting,
        flow.signal("first", "number", secs(600)).await?,
        flow.signal("second", "number", secs(600)).await?,
    ))
}

async fn until_stored(runtime: &Runtime, session: &str, kind: &str) {
    while runtime.view(session).await.is_err() {
        sleep(Duration::from_millis(50)).await;
    }
    until(runtime.view(session).await.unwrap().events().follow(), kind).await;
}

/// The latest run of a session's workflow, as Temporal's own command line shows it.
fn history(session: &str) -> String {
    let address = std::env::var("TEST_TEMPORAL").unwrap();
    let mut show = std::process::Command::new(std::env::var("TEST_TEMPORAL_PROGRAM").unwrap());
    show.args(["workflow", "show", "--address", &address, "-w", session, "-o", "json"]);
    String::from_utf8(show.output().unwrap().stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs the servers of tests/failover"]
async fn the_journal_keeps_the_contract() {
    deputize::testing::check_journal(journal("conformance").await).await;
}

#[tokio::test]
async fn no_error_shows_a_password() {
    for url in [
        "postgres://me:hunter@2@127.0.0.1",
        "postgres://me:hunter2@127.0.0.1:x",
        "postgres://me:hunter2@127.0.0.1?hunter2=1",
        "postgres://127.0.0.1/db?user=me@corp&password=hunter2",
        "mysql://me:hunter2@127.0.0.1",
        "postgres://me:hunter2@127.0.0.1?sslmode=hunter2",
    ] {
        assert_fits!(PostgresJournal::connect(url).await, Err(JournalError::InvalidUrl(cause)) if !cause.contains("hunter"));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of tests/failover"]
async fn turns_run_once_each_and_in_order_past_continue_as_new() {
    let calls = Arc::default();
    let (runtime, cluster) = join("turns", &calls).await;
    let prompts: Vec<String> = (0..60).map(|number| format!("prompt {number}")).collect();
    let mut submitted = Vec::new();
    for prompt in prompts.iter().chain(&prompts[..3]) {
        submitted.push(cluster.submit("long", prompt).await.unwrap());
    }
    let worker = Running::start(cluster.worker());
    assert_eq!(submitted[59].turn().await.unwrap().text(), "re: prompt 59");
    assert_eq!(submitted[61].turn().await.unwrap().number(), 2);
    let latest_run = history("long");
    assert_has!(latest_run, "continuedExecutionRunId");
    assert_eq!(latest_run.matches("\"activityTaskScheduledEventAttributes").count(), 10);

    assert_eq!(cluster.submit("long", "prompt 7").await.unwrap().turn().await.unwrap().number(), 8);
    assert_eq!(*calls.lock(), prompts);
    assert_eq!(
        cluster
            .submit("long", "prompt 7")
            .id("again")
            .await
            .unwrap()
            .turn()
            .await
            .unwrap()
            .number(),
        61
    );
    Log::of(&runtime.view("long").await.unwrap()).await.checked();
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of tests/failover"]
async fn cancelling_ends_the_turn_and_drops_the_queue_with_or_without_a_worker() {
    let (runtime, cluster) = join("cancels", &Arc::default()).await;
    let mut worker = Running::start(cluster.worker());
    for (session, is_orphaned) in [("hosted", false), ("orphaned", true)] {
        let turns = [
            cluster.submit(session, "hang").await.unwrap(),
            cluster.submit(session, "next").await.unwrap(),
        ];
        until_stored(&runtime, session, "model.requested").await;
        if is_orphaned {
            worker.stop().await;
            assert!(cluster.cancel(session).await.unwrap());
            worker = Running::start(cluster.worker());
        } else {
            assert!(cluster.cancel(session).await.unwrap());
        }
        let ended = join_all(turns.iter().map(deputize::cluster::SubmittedTurn::turn)).await;
        assert_fits!(&ended[..], [Err(Error::Incomplete(turn)), Err(Error::NotRun { .. })] if turn.coordinator().unwrap().status == Status::Stopped);
        assert!(!cluster.cancel(session).await.unwrap());
        assert_eq!(
            cluster.submit(session, "next").await.unwrap().turn().await.unwrap().text(),
            "re: next"
        );
    }
    let refused = cluster.submit("leaderless", "hi").coordinator("nobody").await.unwrap();
    assert_has!(refused.turn().await.unwrap_err(), "none of that name");
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of tests/failover"]
async fn a_durable_workflow_moves_to_another_worker_with_its_steps_and_signals() {
    let calls = Arc::default();
    let (runtime, cluster) = join("workflows", &calls).await;
    let submit =
        async |name, id| cluster.submit_workflow::<Greeted>(name, id, "Ada").await.unwrap();
    let first = Running::start(join("workflows", &calls).await.1.worker());
    let (moved, twin) = (submit("greet", "moved").await, submit("greet", "moved").await);
    cluster.signal("moved", "number", 1).await.unwrap();
    until_stored(&runtime, "moved", "workflow.signalled").await;
    until_stored(&runtime, "moved", "step.completed").await;
    first.stop().await;

    cluster.signal("moved", "number", 2).await.unwrap();
    let second = Running::start(cluster.worker());
    for workflow in [moved, twin, submit("greet", "moved").await] {
        assert_eq!(workflow.result().await.unwrap(), ("re: Ada".into(), Some(1), Some(2)));
    }
    assert_eq!(*calls.lock(), ["Ada"]);

    let cancelled = submit("greet", "cancelled").await;
    until_stored(&runtime, "cancelled", "workflow.started").await;
    assert!(cluster.cancel("cancelled").await.unwrap());
    assert_eq!(cancelled.result().await, Err(WorkflowError::Cancelled.into()));
    assert_has!(
        submit("unheard-of", "lost").await.result().await.unwrap_err(),
        "no workflow named"
    );
    second.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of tests/failover"]
async fn workflows_that_wait_share_one_slot_and_are_woken_by_time_and_signals() {
    async fn nap(flow: Flow, (): ()) -> Result<(), WorkflowError> {
        flow.sleep("nap", secs(8)).await
    }
    let calls = Arc::default();
    let (runtime, cluster) = join("resting", &calls).await;
    let worker = Running::start(cluster.worker().max_sessions(1).workflow("nap", nap));
    let napping = cluster.submit_workflow::<()>("nap", "napping", ()).await.unwrap();
    until_stored(&runtime, "napping", "session.suspended").await;
    let mut greetings = Vec::new();
    for name in ["first", "second"] {
        greetings.push(cluster.submit_workflow::<Greeted>("greet", name, name).await.unwrap());
        until_stored(&runtime, name, "session.suspended").await;
    }

    cluster.signal("second", "number", 1).await.unwrap();
    until_stored(&runtime, "second", "workflow.signalled").await;
    // With one slot, this runs only once that workflow is at rest again.
    assert_eq!(
        cluster.submit("passing", "hi").await.unwrap().turn().await.unwrap().text(),
        "re: hi"
    );
    cluster.signal("second", "number", 2).await.unwrap();
    assert!(cluster.cancel("first").await.unwrap());

    assert_eq!(greetings[0].result().await, Err(WorkflowError::Cancelled.into()));
    assert_eq!(greetings[1].result().await.unwrap(), ("re: second".into(), Some(1), Some(2)));
    napping.result().await.unwrap();
    assert_eq!(*calls.lock(), ["first", "second", "hi"]);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of tests/failover"]
async fn what_is_accepted_runs_and_what_temporal_could_not_hold_is_refused() {
    let calls = Arc::default();
    let (_runtime, cluster) = join("large", &calls).await;
    let quotes = |count: usize| "\"".repeat(count);
    assert_has!(cluster.submit("large", quotes(1 << 20)).await.unwrap_err(), "limit of 2 MiB");

    let (mut accepted, largest) = (Vec::new(), (1 << 20) - 9_000);
    let refusal = loop {
        match cluster.submit("large", quotes(largest - accepted.len())).await {
            Ok(submitted) => accepted.push(submitted),
            Err(refusal) => break refusal,
        }
    };
    assert_has!(refusal, "too much is queued");
    let worker = Running::start(cluster.worker());
    for (submitted, number) in accepted.iter().zip(1..) {
        let turn = match submitted.turn().await {
            Err(Error::Incomplete(turn)) => *turn,
            turn => turn.unwrap(),
        };
        assert_eq!(turn.number(), number);
    }
    assert_eq!(accepted.len(), 9);
    worker.stop().await;
}

#[tokio::test]
#[ignore = "needs the servers of tests/failover"]
async fn format_1_is_read_as_it_is_and_migrated_by_the_first_write() {
    let url = std::env::var("TEST_POSTGRES").unwrap();
    let (db, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let fixture = include_str!("../fixtures/journal-1-killed.sql");
    db.batch_execute(&format!("CREATE SCHEMA stored; SET search_path = stored; {fixture}"))
        .await
        .unwrap();
    let format = async || {
        db.query_one("SELECT max(format) FROM deputize_formats", &[])
            .await
            .unwrap()
            .get::<_, i32>(0)
    };
    let journal = journal("stored").await;

    let stored =
        Runtime::builder().journal(journal.clone()).build().unwrap().view("killed").await.unwrap();
    assert_eq!((stored.seq().await.unwrap(), format().await), (33, 1));
    crate::sessions::stored::finish_the_killed_session(Runtime::builder().journal(journal)).await;

    assert_eq!(format().await, 2);
}

#[tokio::test]
#[ignore = "needs the servers of tests/failover"]
async fn format_2_opens_whole_and_its_paused_session_goes_on() {
    let url = std::env::var("TEST_POSTGRES").unwrap();
    let (db, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let fixture = include_str!("../fixtures/journal-2.sql");
    db.batch_execute(&format!("CREATE SCHEMA second; SET search_path = second; {fixture}"))
        .await
        .unwrap();
    let commits =
        "SELECT convert_from(events, 'UTF8') FROM deputize_commits ORDER BY session DESC, last_seq";
    let lines: String =
        db.query(commits, &[]).await.unwrap().iter().map(|it| it.get::<_, String>(0)).collect();
    let stored: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let builder = async || Runtime::builder().journal(journal("second").await);

    crate::sessions::stored::assert_whole(&builder().await.build().unwrap(), &stored).await;
    crate::sessions::stored::finish_the_paused_session(builder().await).await;
}
