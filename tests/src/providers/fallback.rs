//! Going on with another model: by a fallback, or because the host says so.

use deputize::journal::MemoryJournal;
use deputize::model::{ModelOptions, Provider};
use deputize::testing::Replay;

use super::error;
use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock, PROTOCOLS, Seen};
use crate::support::*;

type Calls = Arc<Mutex<Vec<(u64, String)>>>;

/// A runtime on `lab:a`, which falls back on `lab:b` and that on `lab:c`. `fault` is given each
/// call's second and model.
fn lab(
    fault: impl Fn(u64, &str) -> Option<ModelError> + Send + Sync + 'static,
) -> (RuntimeBuilder, Calls) {
    let (started, calls) = (Instant::now(), Calls::default());
    let noted = calls.clone();
    let model = model_fn(move |request| {
        let (second, name) = (started.elapsed().as_secs(), request.model().name());
        noted.lock().push((second, name.into()));
        std::future::ready(fault(second, name).map_or_else(|| Ok(say(name)), Err))
    });
    let builder = Runtime::builder().provider("lab", Provider::custom(model)).model("lab:a");
    let falls_to = |model| ModelOptions::new().fallback([model]);
    (
        builder.model_options("lab:a", falls_to("lab:b")).model_options("lab:b", falls_to("lab:c")),
        calls,
    )
}

fn spent() -> ModelError {
    ModelError::new(ModelErrorKind::AccountSpent, "no credit")
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_when_retries_are_spent_and_the_first_is_tried_again_later() {
    let (builder, calls) = lab(|second, model| (model == "a" && second < 200).then(outage));
    let session = start_with(builder, "retry_window=60s").await;

    assert_eq!(session.ask("one").await.unwrap().text(), "b");
    assert_eq!(calls.lock().last().unwrap().0, 60);

    calls.lock().clear();
    assert_eq!(&*session.hire("late").await.outcome().await.unwrap().text, "b");
    assert_eq!(*calls.lock(), [(60, "b".into())], "nobody else waits out the same outage");

    sleep(secs(300)).await;
    assert_eq!(session.ask("two").await.unwrap().text(), "a");
    let switches = session.log().await.all("model.rerouted");
    assert_has!(switches[0]["cause"], "overloaded");
    assert_eq!(
        json!(switches.iter().map(|it| &it["to"]).collect::<Vec<_>>()),
        json!(["lab:b", "lab:b", "lab:a"])
    );

    let replay = Replay::of_session(&session.view()).await.unwrap();
    assert_eq!(
        replay.run(Runtime::builder().tool(session.naps.tool())).await.unwrap().divergence,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn another_session_does_not_wait_out_an_outage_that_is_already_known() {
    let (builder, _) = lab(|_, model| (model == "a").then(outage));
    let first = start_with(builder, "retry_window=60s").await;
    first.ask("go").await.unwrap();

    let second = first.runtime.session().set("retry_window", "60s").start().await.unwrap();
    let turn = second.ask("go").await.unwrap();

    assert_eq!((turn.text(), turn.duration()), ("b", Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_spent_account_falls_back_at_once_and_a_refusal_never() {
    let (builder, _) = lab(|_, model| (model != "c").then(spent));
    let turn = start_with(builder, "").await.ask("go").await.unwrap();
    assert_eq!((turn.text(), turn.duration()), ("c", Duration::ZERO));

    for (fault, tried) in [(spent as fn() -> ModelError, 3), (rejection, 1)] {
        let (builder, calls) = lab(move |_, _| Some(fault()));
        let session = start_with(builder, "").await;

        assert_has!(session.ask("go").await.unwrap_err(), fault());
        assert_eq!(calls.lock().len(), tried);
        session.log().await;
    }
}

#[tokio::test]
async fn a_team_of_four_whose_provider_dies_finishes_on_another_protocol() {
    fn team(seen: &Seen) -> Reply {
        match (seen.mail().starts_with("go"), seen.replies()) {
            (true, 0) => spawn_workers(3),
            (true, _) if seen.mail().matches("<result>").count() == 3 => say("all done"),
            (true, _) => say("waiting"),
            (false, 0) => nap(0),
            (false, _) => say("rested"),
        }
    }
    for (from, to) in PROTOCOLS.into_iter().zip(PROTOCOLS.into_iter().cycle().skip(1)) {
        let dying = Mock::start(|seen: &Seen| {
            if seen.replies() == 0 {
                team(seen).into()
            } else {
                Answer::Cut(say("I was about to say"))
            }
        })
        .await;
        let spare = Mock::start(team).await;
        let builder = (dying.runtime(from).provider("spare", spare.provider(to)))
            .model_options(
                "mock:small",
                ModelOptions::new().fallback(["spare:large"]).temperature(0.5),
            )
            .model_options("spare:large", ModelOptions::new().temperature(0.25));
        let session = start_with(builder, "retry_window=1s").await;

        let turn =
            session.ask("go").await.unwrap_or_else(|error| panic!("{from} to {to}: {error}"));

        assert_eq!((turn.text(), session.naps.started()), ("all done", 3));
        let is_first_call = |seen: &&Seen| seen.replies() == 0;
        assert_eq!(
            dying.seen().iter().chain(&spare.seen()).filter(is_first_call).count(),
            4,
            "{from} to {to}"
        );
        assert_has!(spare.seen()[0].body, r#""temperature":0.25"#);
        session.log().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_moves_a_session_to_another_model_for_good() {
    let (builder, _) = lab(|_, _| None);
    let first = start_with(builder.journal(MemoryJournal::new()), "").await;
    first.hire("follower").await.outcome().await.unwrap();
    first
        .spawn("Explore", "look")
        .name("apart")
        .model("lab:c")
        .await
        .unwrap()
        .outcome()
        .await
        .unwrap();
    first.suspend().await;

    assert_has!(
        first.runtime.resume(first.id()).model("nowhere:x").await.unwrap_err(),
        "PROVIDER:NAME"
    );
    first.runtime.resume(first.id()).model("lab:new").await.unwrap().suspend().await;

    let session = first.runtime.resume(first.id()).await.unwrap();
    for (agent, model) in [("main", "new"), ("follower", "new"), ("apart", "c")] {
        let run = session.run(session.send(agent, "which?").await.unwrap());
        assert_eq!(&*run.outcome().await.unwrap().text, model);
    }
    assert_fits!(
        session.set_model("nowhere:x").await,
        Err(Error::Refused(Refusal::UnusableModel { .. }))
    );
}

#[tokio::test]
async fn resume_takes_a_model_and_each_base_url_stays_with_its_provider() {
    let (old, new) = (
        Mock::playing([say("old").into(), error(402, "Spent"), say("back").into()]).await,
        Mock::start(|_| say("new")).await,
    );
    let cli = Cli::new(&[]);
    cli.run(&format!("run one --session s --model anthropic:small --base-url {}", old.url))
        .await
        .ok();
    assert_has!(cli.run("resume s two").await.failed(1), "Spent");

    assert_has!(
        cli.run("resume s --retry --model gemini:small").await.err,
        "GEMINI_API_KEY is not set"
    );
    assert_eq!(
        cli.run(&format!("resume s --retry --model openai:large --base-url {}", new.url))
            .await
            .ok(),
        "new\n"
    );
    assert_eq!(cli.run("resume s three").await.ok(), "new\n");
    assert_eq!(cli.run("resume s four --model anthropic:other").await.ok(), "back\n");

    assert_has!(new.seen()[0].mail(), "one", "two");
    cli.log("s").await;
}
