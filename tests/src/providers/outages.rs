//! Retries, the shared cooldown, rate limits and the stall timer, in virtual time.

use deputize::model::{DeltaSink, Model, Provider};

use crate::support::*;

fn too_many(wait: u64) -> ModelError {
    ModelError::new(ModelErrorKind::RateLimited, "429").retry_after(secs(wait))
}

/// A model that notes the second of each call.
fn timed(
    answer: impl Fn(usize) -> Result<Reply, ModelError> + Send + Sync + 'static,
) -> (impl Model, Arc<Mutex<Vec<u64>>>) {
    let (started, calls) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let noted = calls.clone();
    let model = model_fn(move |_| {
        noted.lock().push(started.elapsed().as_secs());
        std::future::ready(answer(noted.lock().len()))
    });
    (model, calls)
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_ridden_out_with_growing_jittered_waits() {
    let session = start(
        ScriptedModel::new().script("main", vec![outage(); 5]).script("main", [say("back")]),
        "",
    )
    .await;

    assert_eq!(session.ask("go").await.unwrap().text(), "back");

    let retries = session.log().await.all("model.retrying");
    let waits: Vec<u64> = retries.iter().map(|it| it["delay_ms"].as_u64().unwrap()).collect();
    assert!(
        waits.len() == 5 && waits.is_sorted() && waits.iter().any(|wait| wait % 500 != 0),
        "{waits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_a_window_of_zero_is_not_retried() {
    for (error, settings) in [(rejection(), ""), (outage(), "retry_window=0s"), (too_many(500), "")]
    {
        let model = ScriptedModel::new().script("main", [error]);

        let Err(Error::Incomplete(turn)) = start(model.clone(), settings).await.ask("go").await
        else {
            panic!()
        };

        assert_fits!(
            &turn.coordinator().unwrap().status,
            Status::Failed { failure: Failure::Provider, .. }
        );
        assert_eq!(turn.duration(), Duration::ZERO);
        model.assert_finished();
    }
}

#[tokio::test(start_paused = true)]
async fn one_429_cools_down_every_session_on_that_provider_and_no_other() {
    let (model, calls) = timed(|call| if call == 1 { Err(too_many(30)) } else { Ok(say("ok")) });
    let (spare, spare_calls) = timed(|_| Ok(say("ok")));
    let first =
        start_with(Runtime::builder().model(model).provider("spare", Provider::custom(spare)), "")
            .await;
    let second = first.runtime.session().start().await.unwrap();
    first.send("main", "go").await.unwrap();
    sleep(secs(1)).await;

    second.spawn("Explore", "go").model("spare:model").await.unwrap();
    second.ask("go").await.unwrap();
    first.quiet().await.unwrap();

    assert_eq!((&calls.lock()[..], &spare_calls.lock()[..]), (&[0, 30, 30][..], &[1][..]));
}

#[tokio::test(start_paused = true)]
async fn rate_limits_hold_across_sessions() {
    let limits: [fn(Provider) -> Provider; 2] =
        [|it| it.requests_per_minute(2), |it| it.tokens_per_minute(2_000)];
    for limit in limits {
        let (model, calls) = timed(|_| Ok(say("ok").usage(Usage::new(1_000, 0))));
        let runtime = Runtime::builder()
            .provider("lab", limit(Provider::custom(model)))
            .model("lab:model")
            .build()
            .unwrap();

        for _ in 0..5 {
            runtime.session().start().await.unwrap().ask("go").await.unwrap();
        }

        assert_eq!(*calls.lock(), [0, 0, 60, 60, 120]);
    }
}

/// Sends a piece every ten seconds for a minute.
struct Trickle(&'static str);

impl Model for Trickle {
    async fn reply(&self, _: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        for _ in 0..6 {
            sleep(secs(10)).await;
            deltas.text(self.0);
        }
        Ok(say("at last"))
    }
}

#[tokio::test(start_paused = true)]
async fn content_holds_off_the_stall_timer_and_whitespace_does_not() {
    let settings = "stall_timeout=15s retry_window=0s";

    assert_eq!(start(Trickle("word"), settings).await.ask("go").await.unwrap().text(), "at last");
    assert_has!(
        start(Trickle(" \n"), settings).await.ask("go").await.unwrap_err(),
        "nothing for 15s (stall_timeout)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_past_sixteen_mebibytes_is_refused() {
    let session =
        start(ScriptedModel::new().script("main", [say("x".repeat((16 << 20) + 1))]), "").await;

    assert_has!(session.ask("go").await.unwrap_err(), "16 MiB");
}

#[tokio::test(start_paused = true)]
async fn a_cooldown_is_for_one_model() {
    let (model, calls) = timed(|call| if call == 1 { Err(too_many(600)) } else { Ok(say("ok")) });
    let session = start_with(
        Runtime::builder().provider("lab", Provider::custom(model)).model("lab:large"),
        "",
    )
    .await;
    session.spawn("Explore", "go").model("lab:small").await.unwrap().outcome().await.unwrap();

    session.ask("go").await.unwrap();

    assert_eq!(*calls.lock(), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_turn_under_known_rates_spends_no_timeout() {
    let (model, calls) = timed(|call| if call == 2 { Err(outage()) } else { Ok(say("ok")) });
    let provider = Provider::custom(model).requests_per_minute(1);
    let session = start_with(
        Runtime::builder().provider("lab", provider).model("lab:model"),
        "run_timeout=20s retry_window=10s",
    )
    .await;

    for name in ["a", "b", "c"] {
        session.hire(name).await;
    }
    session.quiet().await.unwrap();

    for name in ["a", "b", "c"] {
        assert_eq!(session.statuses(name).await, [Status::Completed], "{name}");
    }
    assert_eq!(*calls.lock(), [0, 60, 120, 180]);
    session.log().await;
}
