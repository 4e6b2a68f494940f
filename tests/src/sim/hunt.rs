//! The hunt, and the faults that it has found.

use std::sync::atomic::{AtomicBool, Ordering};

use deputize::journal::{Epoch, Journal, JournalError, MemoryJournal};
use deputize::session::TaskChange;
use deputize::sim::{Findings, Hunt};
use deputize::tool::ToolError;
use deputize::workflow::WorkflowError;
use deputize::{Allowance, SessionId, Spending};

use crate::support::cli::Cli;
use crate::support::*;

#[test]
fn a_short_hunt_breaks_nothing_and_has_no_blind_spot() {
    let findings = Hunt::new().run(1..=2_000).unwrap();

    assert_eq!(findings.violations.first().map(ToString::to_string), None);
    // The rarest few need ten times as many seeds to be sure.
    let blind: Vec<_> = findings.probes.iter().filter(|(_, hits)| **hits == 0).collect();
    assert!(findings.probes.len() >= 25 && blind.len() <= 2, "{blind:?}");
}

#[tokio::test]
async fn a_seed_repeats_in_another_process() {
    let (cli, here) = (Cli::new(&[]), Hunt::new().run(1..=40).unwrap());

    let there = cli.run("sim --hunt --seeds 1..40 --json --report hunt.html").await.json();

    assert_eq!(there, json!(here));
    assert_eq!((&there["seeds"], &there["violations"]), (&json!(40), &json!([])));
    assert_has!(
        cli.run("sim --hunt --seed 3 --only a0,m0.0").await.ok(),
        "resume_requeues",
        "Nothing broke in 1 seed"
    );
}

/// A hunt with a tool that must not be given a large amount, which the models draw now and then.
fn with_a_faulty_tool() -> Hunt {
    let pay = Tool::from_fn("Pay", "Pays.", async |arguments: Value| {
        Ok::<_, ToolError>(format!("paid {}", arguments["amount"]))
    });
    let is_large = |it: &Event| matches!(&it.kind, EventKind::ToolFinished { result, .. } if &*result.content == "paid 9");
    Hunt::new().tool(pay, |dice| json!({ "amount": dice.below(10) })).invariant(
        "small payments",
        move |log| {
            if log.iter().any(is_large) { Err("9 was paid".into()) } else { Ok(()) }
        },
    )
}

#[test]
fn a_users_invariant_is_cut_down_to_a_story_that_plays_again() {
    let findings = with_a_faulty_tool().run(1..=30).unwrap();

    let shortest = findings.violations.iter().min_by_key(|it| it.story.len()).unwrap();
    assert_eq!((&*shortest.check, &*shortest.message), ("small payments", "9 was paid"));
    assert!(shortest.story.len() <= 4, "{:#?}", shortest.story);
    assert!(shortest.story.iter().any(|it| it.text.contains(r#"Pay {"amount":9}"#)));
    let again = with_a_faulty_tool()
        .only(shortest.story.iter().map(|it| &it.id))
        .run(shortest.seed..=shortest.seed)
        .unwrap();
    assert_eq!(again.violations, std::slice::from_ref(shortest));
    assert_has!(
        deputize::report::Report::of_findings(&findings).to_string(),
        "9 was paid",
        "Probes"
    );
}

#[test]
fn a_users_workflow_is_hunted_and_its_panic_is_a_finding() {
    let hunt = |panics: bool| -> Findings {
        let code = move |flow: deputize::workflow::Flow| async move {
            flow.ask("draft", "general-purpose", "Write.").await?;
            assert!(!panics, "a fault of the user's");
            Ok::<_, WorkflowError>(())
        };
        Hunt::new().workflow(code).run(1..=30).unwrap()
    };

    assert_eq!(hunt(false).violations, []);
    assert_has!(hunt(true).violations[0].message, "a fault of the user's");
}

/// In paused time, an alarm that rings without end keeps the clock from moving, and this never returns.
#[tokio::test(start_paused = true)]
async fn a_retry_that_is_due_while_the_budget_is_spent_sleeps() {
    let model = ScriptedModel::new()
        .script("a", [Step::from(outage())])
        .script("b", [after(60, say("Late"))]);
    let session = start(model, "max_model_calls=2").await;
    let (a, b) = tokio::join!(session.hire("a"), session.hire("b"));

    assert_eq!(&*b.outcome().await.unwrap().text, "Late");
    assert_eq!(json!(a.outcome().await.unwrap().status)["limit"], "max_model_calls");
}

/// A journal whose process dies as soon as a reply is stored.
#[derive(Clone, Default)]
struct Dying(MemoryJournal, Arc<AtomicBool>);

impl Journal for Dying {
    async fn create(&self, id: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        self.0.create(id, events).await
    }

    async fn claim(&self, id: &SessionId) -> Result<Epoch, JournalError> {
        self.0.claim(id).await
    }

    async fn append(
        &self,
        id: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        self.1.fetch_or(events.iter().any(|it| it.kind.usage().is_some()), Ordering::Relaxed);
        self.0.append(id, epoch, events).await
    }

    async fn read(
        &self,
        id: &SessionId,
        seqs: std::ops::Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.0.read(id, seqs).await
    }

    async fn sessions(
        &self,
        positions: std::ops::Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.0.sessions(positions).await
    }

    async fn delete(&self, id: &SessionId) -> Result<(), JournalError> {
        self.0.delete(id).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.0.registry().await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        self.0.append_registry(length, records).await
    }

    async fn charge(&self, name: &str, spent: Spending) -> Result<(), JournalError> {
        if self.1.load(Ordering::Relaxed) {
            Err(JournalError::storage("dead"))
        } else {
            self.0.charge(name, spent).await
        }
    }

    async fn budget(&self, name: &str) -> Result<Option<deputize::Balance>, JournalError> {
        self.0.budget(name).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_cannot_leave_a_stored_call_uncharged() {
    let journal = Dying::default();
    journal.0.set_budget("acme", Allowance::tokens(1_000)).await.unwrap();
    let model = model_fn(|_| async { Ok(say("Hello").usage(Usage::new(90, 10))) });
    let runtime = Runtime::builder().model(model).journal(journal.clone()).build().unwrap();

    runtime.open("one").budget("acme").await.unwrap().ask("Hi").await.unwrap();

    assert_eq!(journal.budget("acme").await.unwrap().unwrap().spent.tokens, 100);
}

#[tokio::test(start_paused = true)]
async fn no_task_goes_to_an_agent_that_was_stopped() {
    let session = start(ScriptedModel::new().script("a", [Step::hang()]), "team").await;
    session.hire("a").await;
    session.stop("a").await.unwrap();

    let refused = session.create_task("Work", TaskChange::default().owner("a")).await.unwrap_err();

    assert_has!(refused.to_string(), "was stopped by the host");
}

#[tokio::test(start_paused = true)]
async fn a_thread_is_valid_after_a_half_read_message_has_gone_back() {
    let overflow = || Step::from(ModelError::new(ModelErrorKind::ContextOverflow, "too long"));
    let first_run = [Step::from(say("Ready"))];
    let cut_short =
        [overflow(), say("Gist").into(), ModelError::new(ModelErrorKind::Rejected, "no").into()];
    let retried = [overflow(), say("Gist").into(), say("Done").into()];
    let model =
        ScriptedModel::new().script("a", first_run).script("a", cut_short).script("a", retried);
    let session = start(model.clone(), "").await;
    session.hire("a").await.outcome().await.unwrap();
    session.send("a", "~".repeat(9_000)).await.unwrap();
    session.quiet().await.unwrap();

    session.retry().await.unwrap();

    let last = model.requests().pop().unwrap();
    assert!(matches!(last.messages().last(), Some(Message::User(_))), "{:?}", last.messages());
    assert_eq!(session.statuses("a").await.last(), Some(&Status::Completed));
}
