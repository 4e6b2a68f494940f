//! Random commands as JSON, keyed repeats and crashes, from a seed.

use std::collections::{BTreeMap, BTreeSet};

use deputize::command::{HostCommand, HostReply};
use deputize::journal::MemoryJournal;
use deputize::sim::Checker;
use fastrand::Rng;

use super::chaos::{name, random_model};
use crate::support::*;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn random_limit(rng: &mut Rng) -> Value {
    match rng.u8(..6) {
        0 | 1 => json!({ "max_concurrent": rng.u8(..6).to_string() }),
        2 => json!({ "run_timeout": format!("{}s", rng.u8(1..9)) }),
        3 => {
            json!({ "idle_ttl": format!("{}s", rng.u8(1..20)), "max_depth": rng.u8(..3).to_string() })
        }
        4 => json!({ "max_tokens": pick(rng, &["200", "2000", "none", "none"]) }),
        _ => json!({ "max_model_calls": rng.u8(5..).to_string(), "mailbox": "2" }),
    }
}

fn random_workflow_action(rng: &mut Rng) -> Value {
    let (step, kind) = (pick(rng, &["s", "t"]), pick(rng, &["code", "agent", "sleep", "signal"]));
    let failed = json!({ "failed": { "error": { "kind": "cancelled" }, "retry_after": "1s" } });
    let completed = json!({ "completed": { "output": [1], "memory": { "author": "a", "request": "q", "reply": "r" } } });
    match rng.u8(..20) {
        0 => json!({ "action": "start", "name": "flow", "input": 1, "timeout": "1m" }),
        1 => json!({ "action": "set_state", "state": { "at": rng.u8(..) } }),
        2..5 => json!({ "action": "signal", "name": "go", "value": rng.u8(..) }),
        5 => json!({ "action": "cancel" }),
        6 => json!({ "action": "finish", "output": "done" }),
        7..10 => json!({ "action": "start_step", "step": step, "kind": kind, "wait": "2s" }),
        10..13 => {
            json!({ "action": "ask_agent", "step": step, "definition": "Explore", "request": "Look", "context": ["more"] })
        }
        13..15 => json!({ "action": "take_signal", "step": step, "name": "go" }),
        15..19 => {
            json!({ "action": "end_step", "step": step, "kind": kind, "attempt": rng.u8(..4), "end": if rng.bool() { failed } else { completed } })
        }
        _ => json!({ "action": "abandon_step", "step": step }),
    }
}

fn random_decision(rng: &mut Rng) -> Value {
    match rng.u8(..8) {
        0..3 => json!({ "action": "approve" }),
        3 => {
            json!({ "action": "approve", "arguments": { "seconds": 1, "prompt": "other work", "question": "what?" } })
        }
        4 => {
            json!({ "action": "approve_for_session", "rule": pick(rng, &["nap", "Agent(fork)", "("]) })
        }
        5 => json!({ "action": "answer", "text": "blue" }),
        _ => json!({ "action": "deny", "reason": "no" }),
    }
}

fn random_command(rng: &mut Rng) -> Value {
    let agent = name(rng);
    match rng.u8(..35) {
        0..3 => json!({ "type": "ask", "prompt": pick(rng, &["go", "go on", " "]) }),
        3..7 => {
            json!({ "type": "spawn", "task": "work", "name": agent, "definition": pick(rng, &["Explore", "general-purpose", "fork", "none"]) })
        }
        7..11 => json!({ "type": "send", "to": agent, "message": "hello", "notify": rng.bool() }),
        11 => json!({ "type": "interrupt", "agent": agent }),
        12 => json!({ "type": "interrupt_all" }),
        13 => json!({ "type": "stop", "agent": agent }),
        14 => json!({ "type": "close", "agent": agent }),
        15 | 16 => json!({ "type": "set_limits", "limits": random_limit(rng) }),
        17 => json!({ "type": "create_task", "subject": "Do it" }),
        18 => {
            json!({ "type": "update_task", "task": rng.u8(..3), "change": { "owner": agent, "status": "in_progress" } })
        }
        19 if rng.u8(..3) == 0 => json!({ "type": "warn", "message": "Mind the gap" }),
        19 | 20 => json!({ "type": "retry" }),
        32 => {
            json!({ "type": "schedule", "agent": agent, "prompt": "look", "timing": { "after": pick(rng, &["1s", "2m"]) } })
        }
        33 => json!({ "type": "unschedule", "id": rng.u8(..3) }),
        34 => json!({ "type": "forget_worktree", "agent": agent }),
        25.. => {
            json!({ "type": "decide", "id": rng.u8(..6), "decision": random_decision(rng), "by": "the storm" })
        }
        21 if rng.bool() => {
            json!({ "type": "set_model", "model": pick(rng, &["custom:other", "custom:model", "none"]) })
        }
        _ => with(json!({ "type": "workflow" }), &random_workflow_action(rng)),
    }
}

/// Reads a value back from its JSON text, which must give the same value.
fn through_json<T>(value: &T) -> T
where
    T: serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug,
{
    let read: T = serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap();
    assert_eq!(&read, value);
    read
}

async fn give(session: &Session, json: &Value, key: Option<&str>) -> Result<HostReply, String> {
    let command: HostCommand = serde_json::from_value(json.clone()).unwrap();
    let request = session.command(through_json(&command));
    match key.into_iter().fold(request, deputize::session::CommandRequest::key).await {
        Ok(reply) => Ok(through_json(&reply)),
        Err(Error::Refused(refusal)) => Err(refusal.to_string()),
        Err(error) => panic!("{json} ended the session: {error}"),
    }
}

/// Gives the type, and any action, of each command that was carried out.
async fn storm(seed: u64) -> BTreeSet<String> {
    let mut rng = Rng::with_seed(seed);
    let builder = led_by_all_tools(random_model(rng.fork())).journal(MemoryJournal::new());
    let marks =
        ["nap", "Agent(fork)", "AskParent", "SendMessage"].into_iter().filter(|_| rng.bool());
    let builder = marks.fold(builder, RuntimeBuilder::ask);
    let mut bench =
        start_with(builder, "max_concurrent=2 max_depth=2 run_timeout=8s approval_timeout=9s team")
            .await;
    let (mut answered, mut carried_out) = (BTreeMap::new(), BTreeSet::new());
    let begin = json!({ "type": "workflow", "action": "start", "name": "flow", "input": null });
    let mut first = rng.bool().then_some(begin);
    for _ in 0..40 {
        let key = format!("key {}", rng.u8(..30));
        if rng.u8(..20) == 0 {
            bench.suspend().await;
            bench.session = bench.runtime.resume(bench.id()).await.unwrap();
        } else if let Some((json, answer)) = answered.get(&key) {
            // Nothing else may happen meanwhile, so let all that is due at this instant happen first.
            for _ in 0..200 {
                tokio::task::yield_now().await;
            }
            let before = bench.view().seq().await.unwrap();
            assert_eq!(&give(&bench, json, Some(&key)).await, answer, "seed {seed}");
            assert_eq!(
                bench.view().seq().await.unwrap(),
                before,
                "seed {seed}: {json} acted again"
            );
        } else {
            let (json, keyed) =
                (first.take().unwrap_or_else(|| random_command(&mut rng)), rng.bool());
            let answer = give(&bench, &json, keyed.then_some(&key)).await;
            carried_out
                .extend(answer.is_ok().then(|| format!("{} {}", json["type"], json["action"])));
            answered.extend(keyed.then_some((key, (json, answer))));
        }
        sleep(Duration::from_millis(500 * rng.u64(..3))).await;
    }
    tokio::time::timeout(secs(86_400), bench.finished()).await.unwrap().unwrap();

    let (log, mut checker) = (Log::of(&bench.view()).await, Checker::new().in_virtual_time());
    log.0.iter().for_each(|event| checker.observe(&through_json(event)));
    assert_eq!(checker.violations(), [], "seed {seed}");
    assert_eq!(log.count("key.used"), answered.len(), "seed {seed}");
    carried_out
}

#[tokio::test(start_paused = true)]
async fn no_storm_of_commands_breaks_a_guarantee_and_no_key_acts_twice() {
    let seeds = std::env::var("DEPUTIZE_SEEDS").map_or(100, |count| count.parse().unwrap());
    let mut carried_out = BTreeSet::new();
    for seed in 0..seeds {
        carried_out.extend(storm(seed).await);
    }

    // Serde's error lists every variant, so a new command cannot be left out of the storm.
    let variants = |json| {
        let error = serde_json::from_value::<HostCommand>(json).unwrap_err().to_string();
        error.matches('`').count() / 2 - 1
    };
    let (types, actions) =
        (variants(json!({ "type": "?" })), variants(json!({ "type": "workflow", "action": "?" })));
    assert_eq!(carried_out.len(), types - 1 + actions, "{carried_out:?}");
}
