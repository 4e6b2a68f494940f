//! The tree of agents, with the state, time and tokens of each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};
use deputize::event::{Event, EventKind, Origin, Setup, Timestamp};
use deputize::{AgentId, AgentState, SessionId, Status, Usage};

use crate::output::{self, brief};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const MAX_LABEL: usize = 36;

#[derive(Default)]
pub(crate) struct Tree {
    session: Option<SessionId>,
    colors: BTreeMap<String, Style>,
    rows: BTreeMap<AgentId, Row>,
    /// The time of the last event, if no clock is running.
    stopped_at: Option<Timestamp>,
}

struct Row {
    label: String,
    color: Style,
    parent: Option<AgentId>,
    children: Vec<AgentId>,
    state: AgentState,
    /// How its last run ended.
    status: Option<Status>,
    /// When its live run first ran, and how long its earlier runs took.
    since: Option<Timestamp>,
    elapsed: Duration,
    usage: Usage,
    activity: String,
    /// The tool whose call waits for a person.
    asks: Option<String>,
}

impl Tree {
    pub(crate) fn has_runs(&self) -> bool {
        self.rows.values().any(|row| row.state != AgentState::Idle || row.status.is_some())
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        let suspended = matches!(event.kind, EventKind::SessionSuspended { .. });
        self.stopped_at = suspended.then_some(event.at);
        match (&event.kind, event.agent) {
            (EventKind::SessionStarted { setup, .. }, _) => self.started(&event.session, setup),
            (EventKind::AgentSpawned(origin), Some(agent)) => self.spawned(agent, origin),
            (_, Some(agent)) => drop(self.rows.entry(agent).and_modify(|row| row.apply(event))),
            _ => {}
        }
    }

    /// At most `height` lines of at most `width` columns.
    pub(crate) fn render(&self, now: Timestamp, height: usize, width: usize) -> Vec<String> {
        let now = self.stopped_at.unwrap_or(now);
        let shown = self.outline(&self.worth_showing(height.saturating_sub(2).max(1)));
        let indented = |(branch, row): &(String, &Row)| {
            measure_text_width(branch) + measure_text_width(&row.label)
        };
        let label_width = shown.iter().map(indented).max().unwrap_or(0);
        let mut lines: Vec<_> =
            shown.iter().map(|(branch, row)| row.render(branch, label_width, now)).collect();
        lines.push(dim().apply_to(self.footer(self.rows.len() - shown.len())).to_string());
        lines
            .iter()
            .map(|line| truncate_str(line, width.saturating_sub(1), "…").into_owned())
            .collect()
    }

    fn started(&mut self, session: &SessionId, setup: &Setup) {
        self.session = Some(session.clone());
        for definition in setup.delegates().chain([setup.coordinator()]) {
            let color = match definition.color.as_deref() {
                Some("purple" | "pink") => "magenta",
                Some("orange") => "208",
                Some(plain @ ("red" | "green" | "yellow" | "blue" | "magenta" | "cyan")) => plain,
                _ => continue,
            };
            self.colors.insert(definition.name.to_string(), Style::from_dotted_str(color));
        }
    }

    fn spawned(&mut self, agent: AgentId, origin: &Origin) {
        let label = match &origin.name {
            Some(name) if *name != origin.description => format!("{name}: {}", origin.description),
            _ => origin.description.to_string(),
        };
        if let Some(parent) = origin.parent.and_then(|parent| self.rows.get_mut(&parent)) {
            parent.children.push(agent);
        }
        let row = Row {
            label: brief(&label, MAX_LABEL),
            color: self.colors.get(&*origin.definition).cloned().unwrap_or_default().for_stderr(),
            parent: origin.parent,
            children: Vec::new(),
            state: AgentState::Idle,
            status: None,
            since: None,
            elapsed: Duration::ZERO,
            usage: Usage::default(),
            activity: String::new(),
            asks: None,
        };
        self.rows.insert(agent, row);
    }

    /// The agents that most need to be seen, each with its ancestors.
    fn worth_showing(&self, room: usize) -> BTreeSet<AgentId> {
        let mut by_urgency: Vec<_> = self.rows.iter().collect();
        by_urgency.sort_by_key(|(_, row)| match row.state {
            AgentState::Running | AgentState::Waiting => 0,
            _ if row.status.as_ref().is_some_and(Status::is_abnormal) => 1,
            AgentState::Queued => 2,
            _ => 3,
        });
        let mut shown = BTreeSet::new();
        for (&agent, _) in by_urgency {
            let lineage = std::iter::successors(Some(agent), |id| self.rows.get(id)?.parent);
            let missing: Vec<_> =
                lineage.take_while(|id| !shown.contains(id)).take(room + 1).collect();
            if shown.len() + missing.len() <= room {
                shown.extend(missing);
            }
        }
        shown
    }

    /// Those agents from the top down, each with the branch that leads to it.
    fn outline(&self, shown: &BTreeSet<AgentId>) -> Vec<(String, &Row)> {
        let mut outline = Vec::new();
        let mut stack = vec![(AgentId::MAIN, String::new(), String::new())];
        while let Some((agent, branch, trunk)) = stack.pop() {
            let Some(row) = self.rows.get(&agent) else { continue };
            let children = row.children.iter().rev().filter(|child| shown.contains(child));
            for (from_last, &child) in children.enumerate() {
                let (fork, below) =
                    if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
                stack.push((child, format!("{trunk}{fork}"), format!("{trunk}{below}")));
            }
            outline.push((branch, row));
        }
        outline
    }

    fn footer(&self, hidden: usize) -> String {
        let delegates = || self.rows.values().filter(|row| row.parent.is_some());
        let tally = |number: usize, what: &str| (number > 0).then(|| format!("{number} {what}"));
        let in_state = |state| delegates().filter(|row| row.state == state).count();
        let parts = [
            self.session.as_ref().map(|session| format!("session {session}")),
            Some(output::count(delegates().count(), "delegate")),
            tally(in_state(AgentState::Running), "running"),
            tally(in_state(AgentState::Queued), "queued"),
            tally(hidden, "not shown"),
            Some(output::usage(self.rows.values().map(|row| row.usage).sum())),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

impl Row {
    fn apply(&mut self, event: &Event) {
        self.state = event.kind.agent_state().unwrap_or(self.state);
        self.usage += event.kind.usage().unwrap_or_default();
        match &event.kind {
            EventKind::RunQueued { .. } => self.status = None,
            EventKind::RunStarted { .. } => self.since = Some(event.at),
            EventKind::RunFinished { outcome, .. } => {
                self.elapsed = self.time(event.at);
                (self.since, self.status) = (None, Some(outcome.status.clone()));
            }
            EventKind::ModelRequested { compaction: true, .. } => {
                self.activity = "compacting".into();
            }
            EventKind::ModelRequested { .. } => self.activity = "thinking".into(),
            EventKind::ToolStarted { name, .. } => self.activity = brief(name, 64),
            EventKind::ApprovalRequested { request, .. } => {
                self.asks = Some(brief(&request.tool, 64));
            }
            EventKind::ApprovalDecided { .. } | EventKind::ApprovalWithdrawn { .. } => {
                self.asks = None;
            }
            EventKind::ModelRetrying { error, .. } => {
                self.activity = format!("retrying: {}", brief(&error.message, 200));
            }
            _ => {}
        }
    }

    fn time(&self, now: Timestamp) -> Duration {
        self.elapsed + self.since.map_or(Duration::ZERO, |since| now.since(since))
    }

    fn render(&self, branch: &str, label_width: usize, now: Timestamp) -> String {
        let (time, plain) = (self.time(now), Style::new().for_stderr());
        let state =
            self.status.as_ref().map_or_else(|| self.state.to_string(), |it| it.name().into());
        let (mark, style) = match (&self.status, self.state) {
            (Some(Status::Completed), _) => ("✓", plain.green()),
            (Some(Status::AwaitingReply(_)), _) => ("?", plain.yellow()),
            (Some(_), _) => ("✗", plain.red()),
            (None, AgentState::Running) => {
                let frame = SPINNER.iter().cycle().nth(time.subsec_millis() as usize / 100);
                (frame.copied().unwrap_or_default(), plain.cyan())
            }
            (None, AgentState::Waiting) => ("◌", plain.blue()),
            (None, _) => ("·", dim()),
        };
        let activity = match &self.asks {
            Some(tool) => format!("{tool} needs a person"),
            None if self.state == AgentState::Running => self.activity.clone(),
            None => String::new(),
        };
        let label = format!("{}{}", dim().apply_to(branch), self.color.apply_to(&self.label));
        format!(
            "{}  {} {:>6} {:>7} tok  {}",
            pad_str(&label, label_width, Alignment::Left, None),
            style.apply_to(format!("{mark} {state:<14}")),
            output::duration(time),
            self.usage.total(),
            dim().apply_to(activity),
        )
    }
}

fn dim() -> Style {
    Style::new().for_stderr().dim()
}
