//! The checker must catch each fault that is planted in a sound log.

use deputize::sim::{Checker, Guarantee};

use super::*;

/// What the checker makes of a fanout's log once it has been changed.
fn broken_by(change: impl FnOnce(&mut Vec<Value>)) -> Vec<Guarantee> {
    let run = sound(&simulation("fanout", "agents=3 max_concurrent=2"));
    let mut log: Vec<Value> = run.first_log().iter().map(|event| json!(event)).collect();
    change(&mut log);
    let mut checker = Checker::new().in_virtual_time();
    for (seq, event) in (1..).zip(log) {
        checker.observe(&serde_json::from_value(with(event, &json!({ "seq": seq }))).unwrap());
    }
    let mut broken: Vec<_> = checker.finish().iter().map(|it| it.guarantee).collect();
    broken.dedup();
    broken
}

fn last(log: &[Value], kind: &str) -> usize {
    log.iter().rposition(|event| event["type"] == kind).unwrap()
}

#[test]
fn an_unchanged_log_is_sound() {
    assert_eq!(broken_by(|_| {}), []);
}

#[test]
fn it_catches_a_lost_notification() {
    let lose = |log: &mut Vec<Value>| {
        let read = last(log, "mail.read");
        log[read]["runs"] = json!([]);
    };
    assert_eq!(broken_by(lose), [Guarantee::G1]);
}

#[test]
fn it_catches_a_doubled_notification() {
    let double = |log: &mut Vec<Value>| {
        let read = last(log, "mail.read");
        log.insert(read, log[read].clone());
    };
    assert_eq!(broken_by(double), [Guarantee::G1]);
}

#[test]
fn it_catches_an_exceeded_cap_and_a_leaked_permit() {
    for cap in [1, 3] {
        let broken = broken_by(|log| log[0]["setup"]["limits"]["max_concurrent"] = json!(cap));
        assert_eq!(broken, [Guarantee::G3]);
    }
}

#[test]
fn it_catches_a_repeated_tool_call() {
    let repeat = |log: &mut Vec<Value>| {
        let (started, finished) = (last(log, "tool.started"), last(log, "tool.finished"));
        log.insert(finished + 1, log[started].clone());
    };
    assert_eq!(broken_by(repeat), [Guarantee::G9]);
}

#[test]
fn it_catches_a_turn_that_never_ends_and_accounts_that_are_off() {
    assert_eq!(broken_by(|log| log.truncate(last(log, "mail.read"))), [Guarantee::G4]);
    let inflate = |log: &mut Vec<Value>| {
        let turn = last(log, "turn.finished");
        log[turn]["usage"]["output_tokens"] = json!(1);
    };
    assert_eq!(broken_by(inflate), [Guarantee::G12]);
}
