//! A recorded session, gone through again with no actors and no models.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use crate::actor::tool_job::ToolJob;
use crate::machine::{CallTag, EventSource, Machine, WorkResult};
use crate::port::{Clearance, SessionLocals, ToolOutput, Tools};
use crate::protocol::{Event, HostValues};
use crate::state::{Inconsistent, SessionState};

/// Which tools a replay runs again. The others give their recorded results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rerun {
    /// None, so no workspace is needed.
    Nothing,
    /// Those that change nothing.
    #[default]
    Reading,
    /// All that need no approval. They change the workspace as they did before.
    Everything,
}

/// Gives, for each event of a log, the event that happens in its place now.
#[derive(Debug)]
pub struct Replayer {
    machine: Machine,
    /// The rest of the events of the last step.
    pending: VecDeque<Event>,
    tools: Tools,
    rerun: Rerun,
    workspace: Arc<Path>,
    locals: Arc<SessionLocals>,
    tools_run: u64,
}

impl Replayer {
    /// Begins after `session.started`. Tools work in `workspace`, in place of the recorded one.
    pub fn new(state: SessionState, tools: Tools, rerun: Rerun, workspace: Arc<Path>) -> Self {
        let (machine, pending) = (Machine::new(state), VecDeque::new());
        Self { machine, pending, tools, rerun, workspace, locals: Arc::default(), tools_run: 0 }
    }

    /// Gives the tools that are run again the host's context.
    #[must_use]
    pub fn with_host_values(self, values: HostValues) -> Self {
        Self { locals: Arc::new(SessionLocals::new(values)), ..self }
    }

    /// How many tool calls have been run again.
    pub fn tools_run(&self) -> u64 {
        self.tools_run
    }

    /// Takes the next event as it was recorded.
    pub fn assume(&mut self, recorded: &Event) -> Result<(), Inconsistent> {
        self.machine.assume(recorded)
    }

    /// What happens in place of the next recorded event, if anything does.
    pub async fn next(&mut self, recorded: &Event) -> Result<Option<Event>, Inconsistent> {
        if self.pending.is_empty() {
            self.machine.set_time(recorded.at);
            match self.machine.source_of(recorded) {
                EventSource::Step(agent) => self.machine.step_once(agent),
                EventSource::Tool(tag, index)
                    if let Some(result) = self.run_again(tag, index).await =>
                {
                    self.machine.result(result);
                }
                EventSource::Tool(..) | EventSource::Outside => {
                    return self.machine.assume(recorded).map(|()| Some(recorded.clone()));
                }
            }
            self.pending = self.machine.take_batch().into_events().into();
        }
        Ok(self.pending.pop_front())
    }

    /// `None` if the recorded result stands.
    async fn run_again(&mut self, tag: CallTag, index: u32) -> Option<WorkResult> {
        let mut job =
            ToolJob::new(&self.machine, (tag, index), &self.locals, |name| self.tools.get(name))?;
        let spec = job.tool.as_ref()?.spec();
        let wanted =
            self.rerun == Rerun::Everything || self.rerun == Rerun::Reading && spec.read_only;
        // A worktree is long gone, and nobody is there to approve a call.
        if !wanted
            || job.context.worktree().is_some()
            || spec.traits.names_worktree
            || job.context.clearance() != Clearance::None
            || job.context.profile().ceiling(&spec.name).is_none()
        {
            return None;
        }
        let recorded = std::mem::replace(&mut job.context.workspace, self.workspace.clone());
        let (then, now) = (recorded.to_str()?, self.workspace.to_str()?);
        job.arguments = rebase(&job.arguments, then, now).into();
        let (output, attached) = Box::new(job).run().await;
        let output = match output {
            Ok(ToolOutput::Text(text)) => Ok(rebase(&text, now, then)),
            Ok(ToolOutput::Background(_)) => return None,
            Err(text) => Err(rebase(&text, now, then)),
        };
        self.tools_run += 1;
        Some(WorkResult::Tool(tag, index, output, attached))
    }
}

/// Replaces a folder where it begins a path, and not where it is only part of one.
fn rebase(text: &str, from: &str, to: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let mut pieces = text.split(from);
    let mut rebased = pieces.next().unwrap_or_default().to_owned();
    for after in pieces {
        let is_part = rebased.ends_with(|c| in_name(c) || c == '.') || after.starts_with(in_name);
        rebased.extend([if is_part { from } else { to }, after]);
    }
    rebased
}
