//! Patterns, the provider and faults, against figures worked out by hand.

use deputize::sim::Scenario;

use super::*;

#[test]
fn a_fanout_takes_one_wave_for_each_capful() {
    for (agents, cap) in [(1_u64, 1), (25, 6), (24, 6), (7, 25), (60, 25), (9, 1)] {
        let run = sound(&simulation("fanout", &format!("agents={agents} max_concurrent={cap}")));
        assert_eq!(makespan(&run), secs(10 * agents.div_ceil(cap)));
        assert_eq!((run.agents, run.outcomes["completed"]), (agents, agents));
        assert_eq!(u64::from(run.peak_concurrent), agents.min(cap));
        assert_eq!(
            Duration::from_secs_f64(run.queue_wait_s.max),
            makespan(&run).checked_sub(secs(10)).unwrap()
        );
    }
}

#[test]
fn each_other_pattern_has_its_closed_form() {
    let cases = [
        // Four stages of two calls and a tool, and five calls of the coordinator around them.
        ("pipeline", "agents=4 delegate.tool_latency=2s coordinator.latency=1s", 4 * 12 + 5),
        // Six researchers in two waves, one synthesiser, three implementers and two verifiers.
        ("review", "agents=12 max_concurrent=3", 20 + 10 + 10 + 10),
        // Inner agents spawn, their leaves work, and they read the news.
        ("tree", "agents=6 branching=2", 5 + 10 + 5),
        // One worker lists, then for each task claims, works and completes, and says that it is done.
        ("board", "agents=1 tasks=3", 5 + 3 * 15 + 5),
        // Two peers tell each other at once, and each reads the other in its second call.
        ("gossip", "agents=2 hops=1", 10),
    ];
    for (pattern, settings, seconds) in cases {
        assert_eq!(makespan(&sound(&simulation(pattern, settings))), secs(seconds), "{pattern}");
    }
}

#[test]
fn every_rumour_makes_all_its_hops_and_every_task_is_done_once() {
    assert_eq!(sound(&simulation("gossip", "agents=20 hops=4")).messages, 80);

    let run = sound(&simulation("board", "agents=7 tasks=250"));
    let changes = Log(run.first_log().to_vec()).all("task.updated");
    let done = changes.iter().filter(|it| it["task"]["status"] == "completed");
    assert_eq!(done.count(), 250);
}

#[test]
fn tokens_are_priced_and_an_unknown_price_is_not_zero() {
    let unpriced = sound(&simulation("pipeline", "agents=2"));
    assert_eq!((unpriced.model_calls, unpriced.usage.total()), (7, 7 * 1200));
    assert_eq!(unpriced.usage.cost, None);

    let priced = simulation("pipeline", "agents=2").set("provider.price", "{input=3,output=15}");
    assert_eq!(sound(&priced.unwrap()).usage.cost, Some((7.0 * 0.006).into()));
}

#[test]
fn sessions_share_the_providers_rate() {
    let settings = "sessions=4 agents=5 provider.requests_per_minute=20";
    let (refused, paced) = (settings, &format!("{settings} provider.paced=true"));
    let [refused, paced] = [refused, paced].map(|it| sound(&simulation("fanout", it)));
    assert!(refused.retries > 0 && makespan(&refused) >= secs(120), "{refused:?}");
    assert_eq!((paced.retries, paced.outcomes["completed"]), (0, 20));
}

#[test]
fn an_outage_is_ridden_out_only_within_the_retry_window() {
    let until = |end: &str| {
        let outage = format!("[{{ from = '1s', to = '{end}' }}]");
        sound(&simulation("fanout", "agents=3").set("provider.outages", outage).unwrap())
    };
    assert_eq!(until("60s").outcomes, [("completed", 3)].into());
    assert_eq!(until("1h").outcomes, [("failed", 3)].into());
}

#[test]
fn sessions_arrive_at_once_or_at_their_rate() {
    assert_eq!(sound(&simulation("fanout", "sessions=200 agents=2")).peak_open_agents, 400);
    let spread = sound(&simulation("fanout", "sessions=200 agents=2 sessions_per_minute=2"));
    assert!((4800.0..7200.0).contains(&spread.makespan_s), "{spread:?}");
    assert!(spread.peak_open_agents < 20);
}

#[test]
fn a_spread_has_the_median_and_the_tail_that_it_was_given() {
    let simulation = simulation("fanout", "agents=1 delegate.model_calls=1");
    let simulation = simulation.set("delegate.latency", "{ median = '4s', p99 = '30s' }").unwrap();
    let times = simulation.run_seeds(1..=1000).unwrap().makespan_s;
    assert!((3.6..4.4).contains(&times.p50) && (22.0..40.0).contains(&times.p99), "{times:?}");
}

#[test]
fn each_fault_leaves_its_own_mark() {
    let with = |fault: &str| sound(&simulation("fanout", &format!("agents=40 faults.{fault}=0.1")));
    let has = |run: &Summary, text: &str| json!(run.first_log()).to_string().contains(text);
    assert!(with("model_error").retries > 0);
    assert!(has(&with("stall"), "stalled"));
    assert!(has(&with("tool_error"), "a simulated fault"));
    assert!(with("panic").restarts > 0);
    assert!(with("stop").outcomes["stopped"] > 0);
    let crashed = with("crash");
    assert!(crashed.resumes > 0);
    assert_eq!(crashed.outcomes, [("completed", 40)].into());
}

#[test]
fn no_guarantee_breaks_in_small_swarms_with_every_fault_on() {
    for pattern in PATTERNS {
        let simulation = Simulation::new(FAULTY.parse().unwrap()).set("pattern", pattern).unwrap();
        let seeds = simulation.run_seeds(1..=40).unwrap();
        assert_eq!((seeds.runs, seeds.broken), (40, vec![]), "{pattern}");
        assert!(seeds.outcomes.len() >= 3, "{pattern} had only {:?}", seeds.outcomes);
    }
}

#[test]
fn a_sweep_names_the_point_past_which_more_buys_little() {
    let sweep = simulation("fanout", "").sweep("max_concurrent", 1..=25).unwrap();
    let times: Vec<_> = sweep.points.iter().map(|point| makespan(&point.summary)).collect();
    assert_eq!(times, (1..=25).map(|cap| secs(10 * 25_u64.div_ceil(cap))).collect::<Vec<_>>());
    assert_eq!(sweep.enough.as_deref(), Some("9"));
}

#[test]
fn a_bad_scenario_is_refused_with_its_line() {
    let cases = [
        ("agnets = 3", ":2: unknown key \"agnets\"; did you mean \"agents\""),
        ("max_concurrent = 3", ":2: the key \"max_concurrent\" belongs under [limits]"),
        ("[faults]\n\ncrash = 1.5", ":4: a chance must be from 0 to 1"),
        ("[faults]\ncrash = nan", ":3: a chance must be from 0 to 1"),
        ("agents = 100001", ":2: this must be a whole number from 1 to 100000"),
        ("sessions = 100000\nagents = 100000", ":3: sessions times agents"),
        ("[limits]\nmax_concurrent = 26", ":3: max_concurrent"),
        ("[delegate]\nlatency = 5", ":3: this must be a time"),
        ("[delegate]\nlatency = { median = '9s', p99 = '1s' }", ":3: the median"),
        ("[provider]\noutages = [{ from = '9s', to = '1s' }]", ":3: an outage"),
    ];
    for (text, expected) in cases {
        let error = format!("pattern = 'fanout'\n{text}").parse::<Scenario>().unwrap_err();
        assert_has!(error, expected);
    }
}
