//! Profiles, and forecasts that rest on them. The server here is the test's own, and shares no code with the simulator's.

use deputize::model::{DeltaSink, Model};
use deputize::sim::{Calibration, Calls, Profile};

use super::*;
use crate::support::cli::Cli;
use crate::support::mock::Mock;

/// Four slots, and one processor that takes 2 ms for a token of input and 40 ms for one of output.
#[derive(Clone)]
struct Server {
    slots: Arc<tokio::sync::Semaphore>,
    processor: Arc<tokio::sync::Mutex<()>>,
    used: Arc<Mutex<u64>>,
}

impl Server {
    fn new() -> Self {
        Self {
            slots: Arc::new(tokio::sync::Semaphore::new(4)),
            processor: Arc::default(),
            used: Arc::default(),
        }
    }
}

impl Model for Server {
    async fn reply(&self, request: &Request, _: &DeltaSink) -> Result<Reply, ModelError> {
        let usage = Usage::new(
            20 + user_text(request).len() as u64 / 4,
            request.max_output_tokens().unwrap_or(100),
        );
        let _slot = self.slots.acquire().await;
        for _ in 0..(usage.input_tokens + 20 * usage.output_tokens) / 10 {
            let _turn = self.processor.lock().await;
            sleep(Duration::from_millis(20)).await;
        }
        *self.used.lock() += usage.total();
        Ok(say("Once upon a time").usage(usage))
    }
}

async fn writers(cap: u32) -> (Simulation, f64) {
    let bench = start(Server::new(), &format!("max_concurrent={cap}")).await;
    for number in 0..8 {
        bench.spawn("general-purpose", "Write. ".repeat(1 + 100 * number)).await.unwrap();
    }
    let took = bench.quiet().await.unwrap().unwrap().duration().as_secs_f64();
    (Simulation::of_session(&bench.view()).await.unwrap(), took)
}

async fn calibrated(server: Server, tokens: u64) -> Profile {
    let builder =
        Runtime::builder().model(server).start_time(std::time::UNIX_EPOCH + secs(1_000_000));
    Calibration::new(builder).unwrap().max_tokens(tokens).unwrap().run().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_profile_and_one_recording_predict_a_server_that_shares_its_speed() {
    let profile = calibrated(Server::new(), 20_000).await.to_string();
    assert_has!(profile, "[models.\"custom:model\"]", "slots = 4", "load = 8");
    let recorded = writers(1).await.0.profile(profile.parse().unwrap());

    for cap in [2, 4, 8] {
        let (predicted, real) =
            (sound(&recorded.clone().set("max_concurrent", cap).unwrap()), writers(cap).await.1);
        let forecast = predicted.forecast.unwrap();
        assert!(
            (predicted.makespan_s / real - 1.0).abs() < 0.03,
            "{} against {real}\n{profile}",
            predicted.makespan_s
        );
        assert!(forecast.low_s <= predicted.makespan_s && predicted.makespan_s <= forecast.high_s);
        assert_eq!(forecast.caveats, [""; 0]);
    }
    let beyond = sound(&recorded.set("max_concurrent", 8).unwrap().set("sessions", 3).unwrap());
    assert_has!(beyond.forecast.unwrap().caveats[0], "up to 24 calls at once, and was seen with 8");
}

#[tokio::test(start_paused = true)]
async fn with_no_profile_the_interval_spans_a_server_that_is_shared_and_one_that_is_not() {
    for (recorded_at, predicted_at) in [(1, 4), (4, 1)] {
        let predicted =
            sound(&writers(recorded_at).await.0.set("max_concurrent", predicted_at).unwrap());

        let (forecast, real) = (predicted.forecast.unwrap(), writers(predicted_at).await.1);
        assert!(
            (forecast.low_s * 0.99..forecast.high_s * 1.01).contains(&real),
            "{real} is not in {forecast:?}"
        );
        assert_has!(forecast.caveats[0], "beyond the load that was seen");
    }
}

#[tokio::test(start_paused = true)]
async fn a_profile_is_used_for_the_model_that_it_measured_and_no_other() {
    let (recorded, took) = writers(1).await;
    let profile =
        |model: &str| format!("[models.'{model}']\nspeed.wait = '1s'").parse::<Profile>().unwrap();

    let of_another = sound(&recorded.clone().profile(profile("other:model")));

    assert_eq!(makespan(&of_another), Duration::from_secs_f64(took));
    assert_has!(of_another.forecast.unwrap().caveats[0], "nothing on custom:model");
    assert_eq!(makespan(&sound(&recorded.profile(profile("model")))), secs(8));
    let scenario =
        simulation("pipeline", "agents=1 delegate.model_calls=1").profile(profile("a:b"));
    assert_eq!(makespan(&sound(&scenario)), secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_calibration_stays_within_its_budget() {
    for budget in [2_000, 5_000, 60_000] {
        let server = Server::new();
        calibrated(server.clone(), budget).await;
        assert!(
            (budget / 4..=budget).contains(&*server.used.lock()),
            "{} of {budget}",
            server.used.lock()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_was_cut_keeps_its_time() {
    let bench = start(ScriptedModel::new().script("a", [after(9, say("Half").cut())]), "").await;
    bench.hire("a").await.outcome().await.unwrap();

    let played = sound(&Simulation::of_session(&bench.view()).await.unwrap());

    assert_eq!((makespan(&played), played.outcomes), (secs(9), [("exhausted", 1)].into()));
}

/// Calls that take 0.5 s, 1 ms for each new token of input and 20 ms for each of output.
fn table() -> String {
    let row = |call: u64| {
        let (step, output) = (call % 5, 10 + call * 37 % 200);
        let (first, more) = (1_000 + call / 5 * 400, 100 + call / 5 * 70);
        let new = if step == 0 { first } else { more };
        format!(
            "{},big,{},{output},{}\n",
            call / 5,
            first + step * more,
            (500 + new + 20 * output) as f64 / 1e3
        )
    };
    "session,model,input_tokens,output_tokens,seconds\n".to_owned()
        + &(0..40).map(row).collect::<String>()
}

#[test]
fn a_table_of_calls_gives_the_same_profile_however_it_was_saved() {
    let saved = format!(
        "\u{feff}{}\r\n;;;;\r\n",
        table().replace(',', ";").replace('\n', "\r\n").replace("input_tokens", "Input Tokens")
    );
    let files = folder(&[
        ("clean.csv", &table()),
        ("saved.csv", &saved),
        ("bad.csv", &(table() + "9,big,5,many,1\n")),
    ]);
    let load = |name| Calls::load(files.path().join(name));

    let profile = Profile::fit(&load("clean.csv").unwrap()).unwrap();

    assert_has!(profile, "wait = \"500ms\", read = 1000.0, write = 50.0 }");
    assert_eq!(Profile::fit(&load("saved.csv").unwrap()).unwrap(), profile);
    assert!(profile.errors(&load("clean.csv").unwrap()).iter().all(|it| it.abs() < 0.001));
    assert_has!(load("bad.csv").unwrap_err(), "bad.csv:42", "output_tokens must be a whole number");
}

#[tokio::test]
async fn the_command_says_what_it_will_spend_and_writes_a_profile_that_sim_takes() {
    let mock = Mock::start(|_| say("A story").usage(Usage::new(40, 20))).await;
    let cli = Cli::new(&[("s.toml", "pattern = 'fanout'"), ("calls.csv", &table())]);

    let measured = cli
        .run(&format!(
            "calibrate --model openai-chat:m --base-url {} --max-tokens 4000 -o m.toml",
            mock.url
        ))
        .await;
    let fitted = cli.run("calibrate --calls calls.csv --check calls.csv -o big.toml").await;
    cli.run("sim s.toml --profile big.toml --journal j.db").await.ok();

    assert_has!(measured.err, "at most 4000 tokens", "Wrote m.toml");
    assert!(mock.seen().iter().all(|it| it.body.get("tools").is_none()));
    assert_has!(fitted.err, "On 8 conversations", "off by 0.0%");
    assert_has!(cli.run("calibrate --journal j.db").await.ok(), "[models.\"sim:model\"]");
    let forecast = cli.run("sim s.toml --profile big.toml --json").await.json()["forecast"].clone();
    assert_has!(forecast["caveats"], "big gets up to");
    assert_has!(
        cli.run(&format!("calibrate --model openai-chat:m --base-url {} --max-cost 1", mock.url))
            .await
            .failed(2),
        "has no price"
    );
}
