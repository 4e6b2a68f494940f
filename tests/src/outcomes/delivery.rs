//! G1 and G2 as the models see them: mail is in a request that its recipient answered.

use std::collections::BTreeMap;

use deputize::model::Model;
use fastrand::Rng;

use crate::support::*;

/// All that each agent's model has read and answered. A request for a summary does not count.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<BTreeMap<AgentId, String>>>);

impl Seen {
    fn by(&self, agent: AgentId) -> String {
        self.0.lock().get(&agent).cloned().unwrap_or_default()
    }

    /// A model that refuses any request of more than `window` bytes, and otherwise does as `act` says.
    fn model<A>(&self, window: usize, act: A) -> impl Model + use<A>
    where
        A: Fn(&Request) -> (u64, Reply) + Send + Sync + 'static,
    {
        let seen = self.clone();
        model_fn(move |request| {
            let bytes = json!(request.messages()).to_string().len();
            let (seconds, reply) = match &request {
                _ if bytes > window => {
                    (0, Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long")))
                }
                it if it.is_compaction() => (1, Ok(say("the gist"))),
                it => {
                    let (seconds, reply) = act(it);
                    (seconds, Ok(reply.usage(Usage::new(bytes as u64 / 4, 10))))
                }
            };
            let seen = seen.clone();
            async move {
                sleep(secs(seconds)).await;
                if reply.is_ok() && !request.is_compaction() {
                    let news = request.messages().iter().rev().take_while(|it| is_news(it));
                    let news: String = news.map(|it| json!(it).to_string()).collect();
                    seen.0.lock().entry(request.agent()).or_default().push_str(&news);
                }
                reply
            }
        })
    }
}

/// What comes before a reply has been answered, and a summary only says it again.
fn is_news(message: &Message) -> bool {
    match message {
        Message::User(text) => !text.starts_with("<conversation-summary>"),
        other => !matches!(other, Message::Assistant(_)),
    }
}

fn is_first(request: &Request) -> bool {
    request.messages().len() == 1
}

#[tokio::test(start_paused = true)]
async fn results_that_overflow_are_each_shortened_with_the_way_to_read_on() {
    for (known_window, in_background) in
        [(true, true), (false, true), (true, false), (false, false)]
    {
        let seen = Seen::default();
        let model = seen.model(40_000, move |request| match request.agent() {
            AgentId::MAIN if is_first(request) => {
                let spawn =
                    |n| json!({ "prompt": format!("{n}"), "run_in_background": in_background });
                (0, (1..=8).fold(Reply::default(), |reply, n| reply.and_call("Agent", spawn(n))))
            }
            AgentId::MAIN => (5, say("done")),
            _ => (1, say(format!("RESULT-{} {}", request.origin().task, "finding ".repeat(3_000)))),
        });
        let builder = Runtime::builder().model(model);
        let builder =
            if known_window { builder.context_window("custom:model", 10_000) } else { builder };
        let session = start_with(builder, "max_concurrent=8").await;

        session.ask("go").await.unwrap();

        let seen = seen.by(AgentId::MAIN);
        for n in 1..=8 {
            assert_eq!(
                seen.matches(&format!("<result>RESULT-{n} ")).count(),
                1,
                "{known_window} {in_background}"
            );
        }
        assert_eq!(seen.matches("Read on with AgentManage").count(), 8);
        session.log().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_larger_than_the_window_is_read_in_parts_whole_and_in_order() {
    let seen = Seen::default();
    let session = start(seen.model(20_000, |_| (1, say("ok"))), "").await;
    let words: Vec<String> = (0..10_000).map(|n| format!("é{n}")).collect();
    let run = session.hire("a").await;

    session.send("a", words.join(" ")).await.unwrap();
    session.send("a", "THE-LAST").await.unwrap();

    assert_eq!(run.outcome().await.unwrap().status, Status::Completed);
    let seen = seen.by(run.agent());
    let parts = seen
        .split("<message from=\\\"host\\\">")
        .skip(1)
        .map(|it| it.split("</message>").next().unwrap());
    assert_eq!(parts.collect::<String>(), words.join(" ") + "THE-LAST");
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_comes_with_a_compaction_is_not_summarised() {
    let model = ScriptedModel::new()
        .script("main", [say("one").usage(Usage::new(900, 10)), say("the gist"), say("two")]);
    let session = start_with(
        Runtime::builder().model(model.clone()).context_window("custom:model", 1_000),
        "",
    )
    .await;
    session.ask("first").await.unwrap();

    session.ask("SECOND").await.unwrap();

    let requests = model.requests();
    assert!(requests[1].is_compaction() && !user_text(&requests[1]).contains("SECOND"));
    assert_eq!(
        (requests[2].last_text(), user_text(&requests[2]).matches("SECOND").count()),
        (Some("SECOND"), 1)
    );
}

/// Large results, late mail and a small window. Gives how many compactions took mail back.
async fn crowded_session(seed: u64) -> usize {
    let (mut rng, heard) = (Rng::with_seed(seed), Seen::default());
    let (window, dice) = (rng.usize(16_000..60_000), Mutex::new(rng.fork()));
    let model = heard.model(window, move |request| {
        let mut rng = dice.lock();
        let text = |rng: &mut Rng, most: usize| {
            format!("MARK-{} {}", rng.u64(..), "word ".repeat(rng.usize(..most)))
        };
        let reply = match (request.agent(), rng.u8(..10)) {
            (AgentId::MAIN, _) if is_first(request) => {
                (0..rng.u8(2..14)).fold(Reply::default(), |reply, _| {
                    reply.and_call(
                        "Agent",
                        json!({ "prompt": "work", "run_in_background": rng.u8(..4) > 0 }),
                    )
                })
            }
            (AgentId::MAIN, 0) => send(&format!("agent:{}", rng.u8(1..4)), &text(&mut rng, 400)),
            (AgentId::MAIN, _) => say("noted"),
            (_, 0..3) => send("main", &text(&mut rng, 1_500)),
            _ => say(text(&mut rng, 6_000)),
        };
        (rng.u64(..4), reply)
    });
    let builder = Runtime::builder().model(model);
    let builder = if rng.bool() {
        builder.context_window("custom:model", window as u64 / 4)
    } else {
        builder
    };
    let session = start_with(builder, &format!("max_concurrent={}", rng.u8(1..10))).await;
    session.send("main", "go").await.unwrap();
    for n in 0..6 {
        sleep(secs(rng.u64(..3))).await;
        let (to, text) = (
            format!("agent:{}", rng.u8(1..4)),
            format!("MARK-host-{n} {}", "more ".repeat(rng.usize(..9_000))),
        );
        let _refused = session.send(if rng.bool() { &to } else { "main" }, text).await;
    }
    session.quiet().await.unwrap();

    let log = session.log().await;
    let returned: Vec<Value> =
        log.all("message.returned").iter().map(|it| it["id"].clone()).collect();
    for event in &log.0 {
        match &event.kind {
            EventKind::MessageSent(envelope)
                if &*envelope.body != "go" && !returned.contains(&json!(envelope.id)) =>
            {
                let mark = envelope.body.split_inclusive(' ').next().unwrap();
                assert_eq!(heard.by(envelope.to).matches(mark).count(), 1, "seed {seed}: {mark}");
            }
            EventKind::RunFinished { owner, outcome, .. } => {
                assert_eq!(outcome.status, Status::Completed, "seed {seed}: {:?}", event.agent);
                let mark = outcome.text.split_inclusive(' ').next().unwrap();
                let times = owner.agent().map_or(1, |owner| heard.by(owner).matches(mark).count());
                assert_eq!(times, 1, "seed {seed}: the outcome {mark}");
            }
            _ => {}
        }
    }
    log.all("thread.compacted").iter().filter(|it| it["unread"].is_object()).count()
}

#[tokio::test(start_paused = true)]
async fn every_message_and_outcome_is_answered_once_or_returned_in_any_crowd() {
    let (seeds, mut taken_back) =
        (std::env::var("DEPUTIZE_SEEDS").map_or(40, |it| it.parse().unwrap()), 0);
    for seed in 0..seeds {
        taken_back += crowded_session(seed).await;
    }
    assert!(taken_back > 0, "no seed overflowed with mail in the thread");
}
