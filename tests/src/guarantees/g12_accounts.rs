//! G12: the accounts add up.

use deputize::journal::MemoryJournal;
use deputize::model::{Price, Provider};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g12_usage_adds_up_across_forks_retries_and_a_resume() {
    let used = |tokens| Usage::new(tokens, 0);
    let fork = with(foreground("copy"), &json!({ "subagent_type": "fork" }));
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![
                Reply::call("Agent", fork).usage(used(1)),
                outage().usage(used(10)),
                Step::hang(),
                say("done").usage(used(100))
            ],
        )
        .script("copy", steps![outage().usage(used(1_000)), say("ok").usage(used(10_000))]);
    let first = start_with(Runtime::builder().model(model).journal(MemoryJournal::new()), "").await;
    first.send("main", "go").await.unwrap();
    sleep(secs(10)).await;
    first.suspend().await;

    let session = first.runtime.resume(first.id()).await.unwrap();
    let turn = session.quiet().await.unwrap().unwrap();

    let agents = session.view().agents(..).await.unwrap().items;
    assert_eq!(agents.iter().map(|it| it.usage.total()).collect::<Vec<_>>(), [111, 11_000]);
    assert_eq!(turn.usage().total(), 11_111);
    assert_eq!(session.view().usage().await.unwrap(), turn.usage());
    Log::of(&session.view()).await.checked();
}

#[tokio::test(start_paused = true)]
async fn g12_each_model_has_its_price_and_an_unknown_one_is_never_zero() {
    let model = model_fn(|_| async {
        Ok(say("ok").usage(Usage::new(1_000_000, 100_000).cached(500_000, 0)))
    });
    let builder = Runtime::builder()
        .provider("lab", Provider::custom(model))
        .model("lab:priced")
        .price("lab:priced", Price::per_million(3.0, 15.0).cached(0.3, 3.75));
    let session = start_with(builder, "").await;

    let priced = session.ask("go").await.unwrap().usage();
    let unpriced = session
        .spawn("Explore", "go")
        .model("lab:other")
        .await
        .unwrap()
        .outcome()
        .await
        .unwrap()
        .usage;

    assert_eq!((priced.cost, unpriced.cost), (Some((1.5 + 0.15 + 1.5).into()), None));
    assert_eq!(session.view().usage().await.unwrap().cost, None);
}
