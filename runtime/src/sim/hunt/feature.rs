//! What a world may have. Each seed leaves many out, since a fault that needs one feature to be used a lot hides
//! in a world that uses them all.

use std::collections::BTreeSet;

use super::script::Script;
use crate::Limits;

macro_rules! features {
    ($($feature:ident $id:literal $words:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Feature { $($feature),+ }

        const FEATURES: &[(Feature, &str, &str)] = &[$((Feature::$feature, $id, $words)),+];
    };
}

features! {
    Team "team" "any two agents can talk, and there is a board",
    Messages "messages" "agents send messages",
    Stops "stops" "agents stop and close each other",
    Foreground "foreground" "agents wait for delegates in the foreground",
    Wakes "wakes" "agents choose when a result wakes them",
    AskParent "ask-parent" "delegates ask their parents",
    Forks "forks" "agents fork",
    Remotes "remotes" "some delegates are remote",
    Worktrees "worktrees" "some delegates have worktrees",
    Commands "commands" "commands run in the background",
    Schedules "schedules" "there are schedules",
    Approvals "approvals" "some calls need a person",
    Approver "approver" "the host has callbacks that announce and decide requests",
    Questions "questions" "the coordinator and tools can ask a person",
    Schemas "schemas" "some answers are held to a schema",
    Files "files" "messages and results have files",
    Window "window" "the models' window is small",
    Overflow "overflow" "the provider refuses long requests",
    LongText "long-text" "some texts are very long",
    Forgery "forgery" "texts have forged tags",
    BadCalls "bad-calls" "some calls are malformed",
    Silence "silence" "some replies are empty, cut off or a call written as text",
    Loops "loops" "models repeat their calls",
    ModelErrors "model-errors" "model calls fail and stall",
    Fallback "fallback" "models have fallbacks",
    Rates "rates" "the provider's rates are low",
    Budget "budget" "the session draws on a small shared budget",
    Panics "panics" "models and tools panic",
    PortFaults "port-faults" "tools, commands, worktrees and remotes fail and hang",
    SlowCommits "slow-commits" "commits take time",
    CommitFaults "commit-faults" "commits fail, or are where a crash falls",
    Restarts "restarts" "the host crashes, suspends and is fenced",
    HostStops "host-stops" "the host interrupts, stops and closes agents",
    Settings "settings" "the host changes limits and models, and retries",
    Keys "keys" "the host repeats commands under their keys",
    Branches "branches" "the host moves to branches",
    Workflow "workflow" "the session is a workflow",
}

/// Each limit, with the values at which it bites.
pub(super) const EDGES: &[(&str, &[&str])] = &[
    ("max_concurrent", &["1", "1", "2", "25"]),
    ("when_full", &["reject", "queue"]),
    ("wake", &["together", "together", "each", "300ms", "5s"]),
    ("max_depth", &["0", "2", "2", "3", "3", "3", "9"]),
    ("max_agents", &["1", "3", "6"]),
    ("max_spawns", &["0", "2", "5"]),
    ("max_messages", &["0", "2", "6"]),
    ("max_model_calls", &["1", "6", "20"]),
    ("max_turns", &["1", "2", "4"]),
    ("max_repeats", &["2", "5"]),
    ("max_repairs", &["0", "1"]),
    ("max_tokens", &["300", "5000", "none"]),
    ("max_cost", &["0.001", "0.01", "none"]),
    ("agent_max_tokens", &["100", "1500"]),
    ("agent_max_cost", &["0.0002", "0.002"]),
    ("run_timeout", &["1s", "3s", "20s"]),
    ("command_timeout", &["1s", "10s"]),
    ("stall_timeout", &["1s", "10s"]),
    ("retry_window", &["0s", "2s", "10s"]),
    ("max_chain_depth", &["0", "1"]),
    ("idle_ttl", &["1s", "2s", "10s"]),
    ("approval_timeout", &["1s", "10s", "none"]),
    ("max_schedules", &["0", "1"]),
    ("schedule_interval", &["1s", "10s"]),
    ("mailbox", &["1", "2"]),
    ("max_result_chars", &["100", "1000"]),
    ("max_restarts", &["0", "1"]),
];

pub(super) fn draw(script: &Script) -> BTreeSet<Feature> {
    let density = script.dice("density").pick(&[0.1, 0.25, 0.4, 0.6, 0.9]);
    let is_on = |&&(feature, id, words): &&(Feature, &str, &str)| {
        // A workflow has no coordinator, and so leaves much else out.
        // Messages make the shapes of team that other features need.
        let chance = match feature {
            Feature::Workflow => 0.12,
            Feature::Messages | Feature::HostStops | Feature::Team => density + 0.25,
            _ => density,
        };
        script
            .choice(id.into())
            .and_then(|it| it.happens(chance))
            .map(|it| it.tell(words))
            .is_some()
    };
    FEATURES.iter().filter(is_on).map(|&(feature, ..)| feature).collect()
}

pub(super) fn limits(script: &Script) -> Limits {
    let (mut limits, density) =
        (Limits::default(), script.dice("edges").pick(&[0.0, 0.1, 0.1, 0.3]));
    for &(name, values) in EDGES {
        let chance = match name {
            "max_depth" => 0.7,
            "max_concurrent" | "idle_ttl" | "wake" => 0.4,
            _ => density,
        };
        if let Some(mut choice) = script.choice(name.into()).and_then(|it| it.happens(chance)) {
            let value = choice.dice.pick(values);
            if limits.set(name, value).is_ok() {
                choice.tell(format_args!("{name} is {value}"));
            }
        }
    }
    limits
}
