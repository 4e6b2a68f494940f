//! What an unruly host does.

use std::time::Duration;

use serde_json::json;

use super::feature::{EDGES, Feature};
use super::ledger::Counts;
use super::ports::{MARKED_SPAWN, file, schema};
use super::replies::{NAMES, address, definition, recent, stoppable};
use super::script::{FORGED_TAG, Script};
use crate::command::{HostCommand, Outgoing, Prompt, Spawn};
use crate::definition::Isolation;
use crate::hook::Decision;
use crate::session::Timing;
use crate::sim::Dice;
use deputize_actors::protocol::{TaskChange, TaskStatus};

pub(super) enum Act {
    Command(HostCommand),
    /// An earlier command again, under its key.
    Repeat,
    /// The session goes down, and these are posted to its inbox before it is resumed.
    Restart {
        crashes: bool,
        posted: Vec<HostCommand>,
    },
    /// A second writer takes it up while the first goes on.
    Fence,
    /// The host moves to a branch from this many events back.
    Branch {
        back: u32,
    },
    Signal,
    Cancel,
}

/// The name under which the host decides a request, so that the log shows which others that decision reached.
pub(super) fn decider_of(request: u32) -> String {
    format!("host for {request}")
}

type Draw = fn(&mut Drawer<'_>) -> HostCommand;

/// Each command, how much the host likes it, and the feature that it needs.
const COMMANDS: &[(u32, Option<Feature>, Draw)] = &[
    (4, None, |it| it.ask()),
    (3, None, |it| it.spawn()),
    (6, None, |it| it.send()),
    (1, None, |it| HostCommand::warn(it.script.mark('t'))),
    (5, Some(Feature::HostStops), |it| HostCommand::interrupt(stoppable(it.counts, it.dice))),
    (1, Some(Feature::HostStops), |_| HostCommand::interrupt_all()),
    (1, Some(Feature::HostStops), |it| HostCommand::stop(it.address())),
    (2, Some(Feature::HostStops), |it| HostCommand::close(it.address())),
    (3, Some(Feature::Settings), |it| it.set_limits()),
    (1, Some(Feature::Settings), |it| {
        HostCommand::set_model(it.dice.pick(&["small", "sim:large", "spare:large", "no:such"]))
    }),
    (4, Some(Feature::Settings), |_| HostCommand::retry()),
    (8, Some(Feature::Approvals), |it| it.decide()),
    (3, Some(Feature::Questions), |it| it.decide()),
    (2, Some(Feature::Schedules), |it| it.schedule()),
    (1, Some(Feature::Schedules), |it| {
        HostCommand::unschedule(recent(it.counts.schedules, it.dice))
    }),
    (1, Some(Feature::Worktrees), |it| HostCommand::forget_worktree(it.address())),
    (1, Some(Feature::Team), |it| HostCommand::CreateTask(it.task_change())),
    (1, Some(Feature::Team), |it| {
        HostCommand::update_task(recent(it.counts.tasks, it.dice).into(), it.task_change())
    }),
];

pub(super) struct Drawer<'a> {
    pub(super) script: &'a Script,
    pub(super) counts: Counts,
    pub(super) dice: &'a mut Dice,
}

impl Drawer<'_> {
    pub(super) fn act(&mut self, is_workflow: bool) -> Act {
        if self.sometimes(Feature::Restarts, 0.2) {
            return match self.dice.below(3) {
                0 => Act::Fence,
                way => Act::Restart {
                    crashes: way == 1,
                    posted: (0..self.dice.below(3)).map(|_| self.command()).collect(),
                },
            };
        }
        if self.sometimes(Feature::Keys, 0.15) {
            Act::Repeat
        } else if !is_workflow && self.sometimes(Feature::Branches, 0.06) {
            Act::Branch { back: self.dice.pick(&[0, 1, 5, 20]) }
        } else if is_workflow && self.dice.chance(0.4) {
            if self.sometimes(Feature::HostStops, 0.2) { Act::Cancel } else { Act::Signal }
        } else {
            Act::Command(self.command())
        }
    }

    fn sometimes(&mut self, feature: Feature, chance: f64) -> bool {
        self.dice.chance(chance) && self.script.has(feature)
    }

    fn command(&mut self) -> HostCommand {
        let usable =
            COMMANDS.iter().filter(|(_, feature, _)| feature.is_none_or(|it| self.script.has(it)));
        let draws: Vec<Draw> =
            usable.flat_map(|&(weight, _, draw)| (0..weight).map(move |_| draw)).collect();
        self.dice.pick(&draws)(self)
    }

    fn address(&mut self) -> String {
        address(self.counts, self.dice)
    }

    /// The host is the coordinator's user, whose words go to it as they are.
    fn text(&mut self) -> String {
        self.script.text('m', self.dice).replace(FORGED_TAG, "").replace('<', "")
    }

    fn files(&mut self) -> Vec<crate::Attachment> {
        self.sometimes(Feature::Files, 0.3)
            .then(|| file(self.dice.below(3)))
            .flatten()
            .into_iter()
            .collect()
    }

    pub(super) fn ask(&mut self) -> HostCommand {
        let mut prompt = Prompt::new(self.text());
        (prompt.attachments, prompt.schema) =
            (self.files(), self.sometimes(Feature::Schemas, 0.2).then(|| schema().into()));
        HostCommand::Ask(prompt)
    }

    fn spawn(&mut self) -> HostCommand {
        let mut spawn = Spawn::new(definition(self.script, self.dice), self.script.mark('t'));
        spawn.name = self.dice.chance(0.4).then(|| self.dice.pick(&NAMES).into());
        spawn.isolation = self.sometimes(Feature::Worktrees, 0.3).then_some(Isolation::Worktree);
        spawn.attachments = self.files();
        HostCommand::Spawn(spawn)
    }

    fn send(&mut self) -> HostCommand {
        let mut message = Outgoing::new(self.address(), self.text());
        (message.notify, message.attachments) = (self.dice.chance(0.7), self.files());
        HostCommand::Send(message)
    }

    fn set_limits(&mut self) -> HostCommand {
        let lifted = [
            ("max_tokens", "none"),
            ("max_cost", "none"),
            ("max_model_calls", "100"),
            ("max_turns", "20"),
        ];
        let (name, values) = self.dice.pick(EDGES);
        let edge = [(name, self.dice.pick(values))];
        HostCommand::set_limits(
            if self.dice.chance(0.3) { &lifted[..] } else { &edge }.iter().copied(),
        )
    }

    fn decide(&mut self) -> HostCommand {
        let decision = match self.dice.below(8) {
            0 => Decision::deny("not now"),
            1 => Decision::approve_with(json!({ "is_rewritten": true })),
            2 => Decision::approve_for_session(self.dice.pick(&[
                "Deploy",
                "Deploy",
                MARKED_SPAWN,
                "Look",
            ])),
            3 | 4 => Decision::answer("yes"),
            _ => Decision::approve(),
        };
        let id = recent(self.counts.approvals, self.dice);
        HostCommand::decide(id, decision, decider_of(id))
    }

    fn schedule(&mut self) -> HostCommand {
        let timing = match self.dice.below(4) {
            0 => Timing::Cron("* * * * *".into()),
            1 => Timing::CronOnce("*/2 * * * *".into()),
            _ => Timing::After(Duration::from_secs(self.dice.pick(&[0, 2, 90]))),
        };
        HostCommand::schedule(self.address(), self.script.mark('s'), timing)
    }

    fn task_change(&mut self) -> TaskChange {
        let mut change = TaskChange::default();
        change.subject = Some(self.script.mark('t'));
        change.owner = self.dice.chance(0.5).then(|| self.address());
        change.status =
            self.dice.pick(&[None, Some(TaskStatus::InProgress), Some(TaskStatus::Completed)]);
        change
    }
}
