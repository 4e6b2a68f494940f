//! Predicting a recorded session under other limits. The sessions run in virtual time here, and
//! `benches/` does the same in real time over HTTP.

use super::*;

/// Uneven work in two phases, with a message to a finished delegate and a foreground call.
async fn session(cap: u32) -> (Bench, Duration) {
    let model = model_fn(|request: Request| async move {
        let (number, step) = (request.agent().index() as u64, replies(&request));
        let heard = user_text(&request).matches("<task-notification>").count();
        let calls = request.messages().iter().filter(|it| matches!(it, Message::ToolResults(_)));
        let (seconds, reply) = match (number, calls.count()) {
            (0, 0) => (2, spawn_workers(24)),
            (0, 1) if heard == 24 => {
                (3, send("w3", "Once more").and_call("Agent", foreground("v")))
            }
            (0, _) => (1, say("Noted.")),
            (_, 0) => (3 + number * 7 % 11, nap(number % 4)),
            _ => (2 + (number + step as u64) * 5 % 13, say("Found.")),
        };
        sleep(secs(seconds)).await;
        Ok(reply.usage(Usage::new(100 + number, 10)))
    });
    let bench = start(model, &format!("max_concurrent={cap}")).await;
    let took = bench.ask("Go").await.unwrap().duration();
    (bench, took)
}

#[tokio::test(start_paused = true)]
async fn under_its_own_limits_a_session_is_played_as_it_was() {
    let (bench, took) = session(3).await;
    let played = sound(&Simulation::of_session(&bench.view()).await.unwrap());
    assert_eq!(makespan(&played), took);
    assert_eq!(played.recorded_makespan_s, Some(took.as_secs_f64()));
    assert_eq!((played.agents, played.messages, played.outcomes["completed"]), (25, 1, 26));
    assert_eq!(played.usage.total(), bench.view().usage().await.unwrap().total());
}

#[tokio::test(start_paused = true)]
async fn a_session_at_one_cap_predicts_it_at_others() {
    let recorded = Simulation::of_session(&session(3).await.0.view()).await.unwrap();
    for cap in [1, 6, 12, 25] {
        let predicted = sound(&recorded.clone().set("max_concurrent", cap).unwrap());
        assert_eq!(makespan(&predicted), session(cap).await.1, "at a cap of {cap}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_host_spawned_is_played_too() {
    let bench = start(
        ScriptedModel::new().script("a", [after(4, say("A"))]).script("b", [after(6, say("B"))]),
        "max_concurrent=1",
    )
    .await;
    bench.hire("a").await;
    bench.hire("b").await;
    bench.quiet().await.unwrap();
    let recorded = Simulation::of_session(&bench.view()).await.unwrap();
    assert_eq!(makespan(&sound(&recorded)), secs(10));
    assert_eq!(makespan(&sound(&recorded.clone().set("max_concurrent", 2).unwrap())), secs(6));
    assert_has!(recorded.set("delegate.latency", "1s").unwrap_err(), "a real session takes limits");
}
