//! G13: no call that needs a person runs without their approval, or twice.

use deputize::hook::Decision;
use deputize::journal::{Journal, MemoryJournal};
use deputize::sim::{Checker, Guarantee};

use crate::support::journal::Spy;
use crate::support::*;

type Ledger = Arc<Mutex<Vec<String>>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    to: String,
}

/// Three delegates each pay themselves, and one pays twice in a reply. The tool claims to be idempotent,
/// which must not let one approval start it again.
fn desk(ledger: &Ledger) -> RuntimeBuilder {
    let ledger = ledger.clone();
    let pay = Tool::from_fn("pay", "Pays", move |Payment { to }| {
        ledger.lock().push(to);
        async {
            sleep(secs(3)).await;
            Ok("paid")
        }
    });
    let model = model_fn(|request| async move {
        sleep(Duration::from_millis(1000 + 170 * request.agent().index() as u64)).await;
        let to = |name: &str| json!({ "to": name });
        Ok(match (&**request.origin().label(), replies(&request)) {
            ("main", 0) => spawn("yes")
                .and_call("Agent", background("no"))
                .and_call("Agent", foreground("changed")),
            ("yes", 0) => Reply::call("pay", to("yes")).and_call("pay", to("no, again")),
            (name, 0) => Reply::call("pay", to(name)),
            _ => say("done"),
        })
    });
    Runtime::builder().model(model).tool(pay.idempotent()).ask("pay")
}

/// Decides one request at each pause, until the turn ends.
async fn see_through(session: &Session) -> deputize::Turn {
    loop {
        let turn = session.quiet().await.unwrap().unwrap();
        let Some(request) = turn.waiting().last() else { return turn };
        let decision = match request.arguments["to"].as_str().unwrap() {
            "yes" => Decision::approve(),
            "changed" => Decision::approve_with(json!({ "to": "another" })),
            _ => Decision::deny("no"),
        };
        sleep(secs(60)).await;
        session.decide(request.id, decision, "the test").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn g13_after_a_crash_at_any_point_each_approved_call_has_started_once_and_no_other_has() {
    let spy = Spy::default();
    let original =
        start_with(desk(&Ledger::default()).journal(spy.clone()), "max_concurrent=1").await;
    original.send("main", "go").await.unwrap();
    see_through(&original).await;
    let (log, id) = (original.log().await.0, original.id());
    assert!(spy.commits().len() > 20, "the recording is too short to prove much");

    for length in spy.commits().into_iter().skip(1) {
        let (prefix, journal, ledger) =
            (Log(log[..length].to_vec()), MemoryJournal::new(), Ledger::default());
        journal.create(id, prefix.0.clone()).await.unwrap();
        let runtime = desk(&ledger).journal(journal).build().unwrap();

        let session = runtime.resume(id).await.unwrap();
        assert_eq!(see_through(&session).await.text(), "done");

        let started_before =
            prefix.all("tool.started").iter().filter(|it| it["name"] == "pay").count();
        let paid = ledger.lock().clone();
        assert!(
            paid.iter().all(|to| to == "yes" || to == "another"),
            "from event {length}: {paid:?}"
        );
        assert_eq!(started_before + paid.len(), 2, "from event {length}: {paid:?}");
        assert_eq!(
            Log::of(&session.view()).await.checked().count("approval.requested"),
            4,
            "from event {length}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn g13_the_checker_sees_a_call_that_starts_against_a_denial() {
    let session = start_with(desk(&Ledger::default()), "").await;
    session.send("main", "go").await.unwrap();
    see_through(&session).await;

    let mut checker = Checker::new();
    for event in session.log().await.0 {
        let forged =
            json!(event).to_string().replace(r#"{"action":"approve"}"#, r#"{"action":"deny"}"#);
        checker.observe(&serde_json::from_str(&forged).unwrap());
    }

    assert_eq!(
        checker.violations().iter().map(|it| it.guarantee).collect::<Vec<_>>(),
        [Guarantee::G13]
    );
}
