//! Random spawns, sends, stops, panics and crashes, from a seed.

use deputize::journal::MemoryJournal;
use deputize::sim::Checker;
use fastrand::Rng;

use crate::support::*;

const NAMES: [&str; 7] = ["main", "a", "b", "c", "d", "e", "agent:2"];

pub(super) fn name(rng: &mut Rng) -> &'static str {
    NAMES[rng.usize(..NAMES.len())]
}

fn random_call(reply: Reply, rng: &mut Rng) -> Reply {
    let (name, flag) = (name(rng), rng.bool());
    let (tool, arguments) = match rng.u8(..12) {
        0..3 => ("Agent", json!({ "prompt": "work", "name": name, "run_in_background": flag })),
        3 => (
            "Agent",
            json!({ "prompt": "work", "subagent_type": "fork", "run_in_background": flag }),
        ),
        4 | 5 => ("SendMessage", json!({ "to": name, "message": "hi", "notify": flag })),
        6 => ("TaskStop", json!({ "task_id": name })),
        7 => ("AskParent", json!({ "question": "which?" })),
        8 => ("AgentManage", json!({ "id": name, "message": "more", "background": flag })),
        9 => ("AgentManage", json!({ "id": name, "close": flag })),
        _ => ("nap", json!({ "seconds": rng.u64(..4) })),
    };
    reply.and_call(tool, arguments)
}

pub(super) fn random_model(rng: Rng) -> impl deputize::model::Model {
    let rng = Mutex::new(rng);
    model_fn(move |_| {
        let mut rng = rng.lock().fork();
        async move {
            sleep(Duration::from_millis(500 * rng.u64(..4))).await;
            let usage = Usage::new(rng.u64(..100), rng.u64(..10));
            match rng.u8(..24) {
                0 => panic!("chaos"),
                1 => Err(outage().usage(usage)),
                2 => Err(rejection()),
                3 => Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long")),
                4 => Ok(say("cut").cut()),
                5..14 => Ok(say("done").usage(usage)),
                _ => Ok((0..rng.u8(1..4))
                    .fold(Reply::default(), |it, _| random_call(it, &mut rng))
                    .usage(usage)),
            }
        }
    })
}

async fn random_action(bench: &mut Bench, rng: &mut Rng) {
    let name = name(rng);
    let result = match rng.u8(..16) {
        0..4 => bench.spawn("general-purpose", "work").name(name).await.map(drop),
        4..7 => bench.send("main", "go").await.map(drop),
        7..11 => bench.send(name, "hello").notify(rng.bool()).await.map(drop),
        11 => bench.interrupt(name).await,
        12 => bench.stop(name).await,
        13 => bench.close(name).await,
        14 => bench.interrupt_all().await,
        _ => {
            bench.suspend().await;
            bench.runtime.resume(bench.id()).await.map(|resumed| bench.session = resumed)
        }
    };
    assert_fits!(result, Ok(()) | Err(Error::Refused(_)));
}

async fn storm(seed: u64) -> Log {
    let mut rng = Rng::with_seed(seed);
    let settings = format!(
        "max_concurrent={} max_depth={} when_full={} max_model_calls={} run_timeout=8s idle_ttl=15s mailbox=3 {}",
        rng.u8(1..5),
        rng.u8(1..4),
        ["queue", "queue", "reject"][rng.usize(..3)],
        rng.u8(20..),
        ["", "team"][rng.usize(..2)],
    );
    let builder = led_by_all_tools(random_model(rng.fork())).journal(MemoryJournal::new());
    let mut bench = start_with(builder, &settings).await;
    for _ in 0..30 {
        random_action(&mut bench, &mut rng).await;
        sleep(Duration::from_millis(500 * rng.u64(..3))).await;
    }
    tokio::time::timeout(secs(86_400), bench.quiet()).await.unwrap().unwrap();

    let log = Log::of(&bench.view()).await;
    let mut checker = Checker::new().in_virtual_time();
    log.0.iter().for_each(|event| checker.observe(event));
    assert_eq!(checker.violations(), [], "seed {seed}");
    assert_eq!(bench.naps.in_flight(), 0, "seed {seed}");
    assert!(
        !json!(log.0).to_string().contains("is not valid"),
        "seed {seed} sent a bad transcript"
    );
    log
}

#[tokio::test(start_paused = true)]
async fn no_storm_of_actions_and_faults_breaks_a_guarantee() {
    let seeds = std::env::var("DEPUTIZE_SEEDS").map_or(150, |count| count.parse().unwrap());
    let mut endings = std::collections::BTreeSet::new();
    for seed in 0..seeds {
        let log = storm(seed).await;
        endings
            .extend(log.all("run.finished").iter().map(|it| it["outcome"]["status"].to_string()));
    }
    assert_eq!(endings.len(), 6, "the storms must reach every outcome: {endings:?}");
}
