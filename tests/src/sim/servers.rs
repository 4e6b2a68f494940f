//! Models whose time comes from their tokens.

use super::*;

fn run(scenario: &str) -> Summary {
    sound(&Simulation::new(scenario.parse().unwrap()))
}

/// Eight delegates that each write for ten seconds alone, under a coordinator that takes no time.
fn writers(speed: &str) -> Summary {
    run(&format!(
        "pattern = 'fanout'\nagents = 8\nlimits.max_concurrent = 8
         delegate = {{ model = 'local', model_calls = 1, input_tokens = 1000, output_tokens = 160 }}
         models.local.speed = {{ wait = '1s', read = 1000, write = 20, {speed} }}"
    ))
}

#[test]
fn calls_wait_for_slots_and_share_a_speed() {
    assert_eq!(makespan(&writers("")), secs(10));
    assert_eq!(makespan(&writers("sharing = 1")), secs(80));
    assert_eq!(makespan(&writers("slots = 4, sharing = 0.5")), secs(50));
    let in_line = writers("slots = 4");
    assert_eq!((makespan(&in_line), in_line.session_queue_s.max.round()), (secs(20), 40.0));
}

#[test]
fn a_thread_grows_and_its_prefix_is_cached() {
    let usages = |more: &str| -> Vec<(u64, u64)> {
        let summary = run(&format!(
            "pattern = 'pipeline'\nagents = 2\n{more}
             delegate = {{ prompt_tokens = 1000, shared_tokens = 800, tool_tokens = 300, output_tokens = 100, tool_latency = '1m' }}"
        ));
        let calls = summary
            .first_log()
            .iter()
            .filter(|it| it.agent != Some(AgentId::MAIN))
            .filter_map(|it| it.kind.usage());
        calls.map(|it| (it.input_tokens / 10 * 10, it.cache_read_tokens)).collect()
    };

    assert_eq!(usages(""), [(1000, 0), (1400, 1100), (1000, 800), (1400, 1100)]);
    assert_eq!(usages("provider.cache = '30s'"), [(1000, 0), (1400, 0), (1000, 800), (1400, 0)]);
    assert_eq!(usages("provider.cache = '0s'"), [(1000, 0), (1400, 0), (1000, 0), (1400, 0)]);
}

#[test]
fn cheap_delegates_and_a_cache_each_cost_less() {
    let mixed =
        Simulation::new(include_str!("../../../benches/scenarios/mixed.toml").parse().unwrap())
            .set("sessions", 2)
            .unwrap();
    let cost =
        |name, value| sound(&mixed.clone().set(name, value).unwrap()).usage.cost.unwrap().dollars();

    let strong = cost("delegate.model", "strong");

    assert!(cost("delegate.model", "cheap") < 0.7 * strong);
    assert!(cost("models.strong.cache", "0s") > 1.5 * strong);
    assert_has!(
        mixed.set("delegate.model", "cheep").unwrap().run().unwrap_err(),
        "did you mean \"cheap\""
    );
}

#[test]
fn a_model_whose_provider_is_down_falls_back_to_another() {
    let summary = run("pattern = 'fanout'\nagents = 2\ndelegate.model = 'first'
         providers.flaky.outages = [{ from = '0s', to = '1h' }]
         models.first = { provider = 'flaky', fallback = ['second'] }\nmodels.second = {}");

    assert_eq!(summary.outcomes, [("completed", 2)].into());
    let switched = summary.first_log().iter().filter(
        |it| matches!(&it.kind, EventKind::ModelRerouted { to, .. } if to.name() == "second"),
    );
    assert_eq!(switched.count(), 2);
}

#[test]
fn a_definitions_model_picks_among_the_scenarios() {
    let scenario =
        "pattern = 'fanout'\nagents = 1\ndelegate.model_calls = 1\nmodels.slow.speed.wait = '7s'";
    let slow = Definition::new("general-purpose", "Works.").model("slow");

    let summary = sound(
        &Simulation::new(scenario.parse().unwrap()).runtime(move |it| it.agent(slow.clone())),
    );

    assert_eq!(makespan(&summary), secs(7));
}

#[test]
fn a_shared_server_loses_no_call_to_faults() {
    let speed = "{ wait = '1s', write = 50, slots = 3, sharing = 0.7 }";
    let faulty = Simulation::new(FAULTY.parse().unwrap())
        .set("sessions", 3)
        .unwrap()
        .set("provider.speed", speed)
        .unwrap();

    assert_eq!(faulty.run_seeds(1..=5).unwrap().broken, []);
}
