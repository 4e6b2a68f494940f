//! The checkers. Each has one job, reads a log beside the ledger, and shares no code with the kernel's fold.

mod approvals;
mod board;
mod calls;
mod clocks;
mod commands;
mod delegation;
mod fold;
mod limits;
mod mail;
mod models;
mod quiet;
mod reasons;
mod refusals;
mod reminders;
mod results;
mod room;
mod rules;
mod runs;
mod told;
mod tools;
mod turns;
mod views;
mod wakes;
mod workflow;
mod worktrees;

use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use deputize_actors::actor::panic_text;

pub(super) use self::quiet::{after_shutdown, at_rest};
use self::runs::Runs;
use super::ledger::{Ledger, World};
use super::script::Script;
use crate::event::{Event, EventKind};
use crate::sim::{Checker, Guarantee};

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) guarantee: Option<Guarantee>,
    pub(super) check: String,
    pub(super) seq: u64,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn of(check: &str, seq: u64, message: impl Display) -> Self {
        Self { guarantee: None, check: check.into(), seq, message: message.to_string() }
    }

    pub(super) fn new(guarantee: Guarantee, check: &str, seq: u64, message: impl Display) -> Self {
        Self { guarantee: Some(guarantee), ..Self::of(check, seq, message) }
    }
}

/// What a checker says of one event.
type Verdict = Result<(), (Option<Guarantee>, String)>;

/// `require!(CONDITION, G1, "what went wrong")`, where `-` stands for a rule that is no guarantee.
macro_rules! require {
    ($holds:expr, -, $($words:tt)+) => { if !$holds { return Err((None, format!($($words)+))); } };
    ($holds:expr, $guarantee:ident, $($words:tt)+) => {
        if !$holds { return Err((Some($crate::sim::Guarantee::$guarantee), format!($($words)+))); }
    };
}
use require;

/// One session, as the checkers see it.
#[derive(Clone, Copy)]
struct Case<'a> {
    log: &'a [Event],
    ledger: &'a Ledger,
    script: &'a Script,
    /// The events up to this one are a branch's past, of which the ledger has nothing under its name.
    past: u64,
    /// Whether the host saw it through to quiet.
    is_complete: bool,
    /// Whether a workflow's code would be the hunt's, and not a user's.
    is_our_workflow: bool,
    /// Whether the user has added no tool, rule or setting.
    is_our_team: bool,
}

trait Check {
    /// Takes each event, with how things stood before it.
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict;

    fn finish(&mut self) -> Verdict {
        Ok(())
    }
}

/// The first thing that went wrong, and the log that it is in.
pub(super) fn first_fault<'a>(
    world: &World,
    logs: &'a [Vec<Event>],
    charged: Option<u64>,
) -> Option<(Fault, &'a [Event])> {
    let (ledger, last) = (world.ledger.lock(), logs.last().map_or(&[][..], Vec::as_slice));
    let in_a_log = logs.iter().find_map(|log| {
        let past = log
            .iter()
            .rfind(|it| matches!(it.kind, EventKind::SessionBranched { .. }))
            .map_or(0, |it| it.seq);
        let is_last = log.first().map(|it| &it.session) == ledger.last_session.as_ref();
        // The host lets a workflow's session go when the workflow ends, whatever it has been told since.
        let mut after_workflow =
            log.iter().skip_while(|it| !matches!(it.kind, EventKind::WorkflowFinished { .. }));
        let is_left = after_workflow.any(|it| matches!(it.kind, EventKind::TurnStarted { .. }));
        let case = Case {
            log,
            ledger: &ledger,
            script: &world.script,
            past,
            is_our_workflow: world.hunt.workflow.is_none(),
            is_our_team: world.hunt.tools.is_empty() && world.hunt.configure.is_empty(),
            is_complete: is_last && !is_left && ledger.faults.is_empty(),
        };
        Some((check(case).or_else(|| check_invariants(world, log))?, log.as_slice()))
    });
    let is_kernels = |it: &&Fault| it.check == "kernel";
    let elsewhere = |fault: Option<&Fault>| Some((fault?.clone(), last));
    elsewhere(ledger.faults.iter().find(is_kernels))
        .or(in_a_log)
        .or_else(|| elsewhere(ledger.faults.first()))
        .or_else(|| Some((calls::check_charges(&ledger, logs, charged?)?, last)))
}

fn check(case: Case<'_>) -> Option<Fault> {
    let mut checks: [(&str, Box<dyn Check>); _] = [
        ("calls", Box::new(calls::Calls::new(case))),
        ("mail", Box::new(mail::Mail::new(case))),
        ("tools", Box::new(tools::Tools::new(case))),
        ("approvals", Box::new(approvals::Approvals::new(case))),
        ("commands", Box::new(commands::Commands::new(case))),
        ("refusals", Box::new(refusals::Refusals(case))),
        ("delegation", Box::new(delegation::Delegation::default())),
        ("results", Box::new(results::Results::new(case))),
        ("models", Box::new(models::Models::new(case))),
        ("room", Box::new(room::Room::new(case))),
        ("told", Box::new(told::Told::new(case))),
        ("reminders", Box::new(reminders::Reminders::new(case))),
        ("turns", Box::new(turns::Turns::new(case))),
        ("reasons", Box::new(reasons::Reasons::new(case))),
        ("clocks", Box::new(clocks::Clocks::new(case))),
        ("wakes", Box::new(wakes::Wakes)),
        ("limits", Box::new(limits::WithinLimits)),
        ("board", Box::new(board::Board::default())),
        ("worktrees", Box::new(worktrees::Worktrees::default())),
        ("workflow", Box::new(workflow::Steps::new(case))),
    ];
    let fault = |name: &str, seq, (guarantee, message)| Fault {
        guarantee,
        check: name.into(),
        seq,
        message,
    };
    let of_log = |it: &crate::sim::Violation| Fault::new(it.guarantee, "log", it.seq, &it.message);
    let (mut log_checker, mut runs) = (Checker::new(), Runs::default());
    for event in case.log {
        log_checker.observe(event);
        let found = log_checker.violations().first().map(of_log).or_else(|| {
            checks.iter_mut().find_map(|(name, check)| {
                Some(fault(name, event.seq, check.see(event, &runs).err()?))
            })
        });
        if found.is_some() {
            return found;
        }
        runs.see(event);
    }
    let unfinished = log_checker.finish().first().filter(|_| case.is_complete).map(of_log);
    unfinished.or_else(|| {
        checks.iter_mut().find_map(|(name, check)| Some(fault(name, 0, check.finish().err()?)))
    })
}

fn check_invariants(world: &World, log: &[Event]) -> Option<Fault> {
    world.hunt.invariants.iter().find_map(|(name, holds)| {
        let held = std::panic::catch_unwind(AssertUnwindSafe(|| holds(log)));
        Some(Fault::of(
            name,
            0,
            held.unwrap_or_else(|panic| Err(panic_text(&*panic).into())).err()?,
        ))
    })
}
