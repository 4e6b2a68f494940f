//! Carrying out the machine's effects.

use std::sync::Arc;

use futures::future::OptionFuture;

use super::attend_job::AttendJob;
use super::children::Role;
use super::job::Job;
use super::model_job::ModelJob;
use super::session::{Handled, Input, Supervisor};
use super::spans::CallSpan;
use super::tool_job::{Asker, ToolJob, context_of};
use crate::machine::{CallTag, EarlyEffect, Effect, WorkResult};
use crate::protocol::ApprovalId;

impl Supervisor {
    pub(super) fn carry_out_early_effects(&mut self) {
        for effect in self.machine.take_early_effects() {
            match effect {
                EarlyEffect::ReleasePermit(agent) => self.children.release_permit(agent),
                EarlyEffect::StopRun { agent, in_flight } => {
                    self.children.stop(Role::Run(agent), in_flight);
                }
                EarlyEffect::StopCommand(id) => {
                    self.unstarted_commands.remove(&id);
                    self.children.stop(Role::Command(id), true);
                }
                EarlyEffect::StopAttending(id) => self.children.stop(Role::Attendant(id), true),
                EarlyEffect::DropTurnTools => self.turn_tools.clear(),
            }
        }
    }

    /// There is no job for a run or a command that ended while the commit was in flight.
    pub(super) async fn carry_out(&mut self, effect: Effect) -> Handled {
        let (role, job) = match effect {
            Effect::CallModel(tag) => (Role::Run(tag.agent), self.model_job(tag)),
            Effect::CallTool(tag, index) => (Role::Run(tag.agent), self.tool_job(tag, index)),
            Effect::ScreenTool(tag, index) => {
                (Role::Run(tag.agent), self.new_tool_job(tag, index).map(Job::Screen))
            }
            Effect::Attend(id) => {
                let job = self.attend_job(id);
                if job.is_none() {
                    let _ = self.myself.cast(Input::Result(WorkResult::Attended(id, None)));
                }
                (Role::Attendant(id), job)
            }
            Effect::AnswerTool(id, answer) => {
                let _ = self.askers.remove(&id).map(|asker| asker.send(answer));
                return Ok(());
            }
            Effect::StartCommand(id) => {
                let work = self.unstarted_commands.remove(&id);
                (Role::Command(id), work.map(|work| Job::Command(id, work)))
            }
            Effect::Worktree(agent, job) => {
                self.worktree_jobs.push((agent, job));
                return Ok(());
            }
            Effect::CancelRemoteTask(remote, task) => {
                let cancel =
                    self.shared.ports.remotes.as_ref().map(|port| port.cancel(&remote, task));
                let myself = self.myself.clone();
                self.cancellations += 1;
                self.spawn(async move {
                    let result = OptionFuture::from(cancel).await.unwrap_or(Ok(()));
                    let _ = myself.cast(Input::Result(WorkResult::RemoteCancelled(result)));
                });
                return Ok(());
            }
            Effect::RunFinished(run) => {
                self.waiters.run_finished(self.machine.state(), run);
                return Ok(());
            }
            Effect::TurnFinished(turn) => {
                self.waiters.turn_stopped(&turn);
                return Ok(());
            }
            Effect::TurnPaused(seq) => {
                self.waiters.turn_paused(self.machine.state(), seq);
                return Ok(());
            }
        };
        match job {
            Some(job) => self.assign(role, job).await,
            None => Ok(()),
        }
    }

    pub(super) async fn start_worktree_jobs(&mut self) -> Handled {
        for (agent, job) in std::mem::take(&mut self.worktree_jobs) {
            let job = Job::Worktree(Box::new(self.machine.state().worktree_owner(agent)), job);
            self.assign(Role::Worktree(agent), job).await?;
        }
        Ok(())
    }

    async fn assign(&mut self, role: Role, job: Job) -> Handled {
        if self.shared.has_ended() { Ok(()) } else { self.children.assign(role, job).await }
    }

    fn model_job(&self, tag: CallTag) -> Option<Job> {
        let ((mut request, patience), state) =
            (self.machine.model_request(tag)?, self.machine.state());
        request.host_values = self.shared.locals.host_values.clone();
        let (stall_timeout, budgets) =
            (state.limits().stall_timeout, state.limits().budgets.clone());
        let profile = state.agents[tag.agent].profile.clone();
        let chat = |run| CallSpan::chat(run, &request, self.shared.ports.trace_content);
        let span = self.spans.of(tag.agent).map_or_else(CallSpan::none, chat);
        Some(Job::Model(Box::new(ModelJob {
            tag,
            request,
            profile,
            has_files: state.agents[tag.agent].thread.has_files,
            budgets,
            patience,
            stall_timeout,
            span,
        })))
    }

    fn attend_job(&self, id: ApprovalId) -> Option<Job> {
        let (attendant, open) = (
            self.shared.ports.attendant.clone()?,
            self.machine.state().approvals.get(&id)?.clone(),
        );
        let context =
            context_of(&self.machine, open.request.agent, open.call, &self.shared.locals)?;
        Some(Job::Attend(Box::new(AttendJob { attendant, open, context })))
    }

    fn new_tool_job(&self, tag: CallTag, index: u32) -> Option<Box<ToolJob>> {
        let find = |name: &str| {
            let of_server = || self.server_tools.as_ref()?.get(name);
            self.turn_tools
                .get(name)
                .or_else(of_server)
                .or_else(|| self.shared.ports.tools.get(name))
        };
        ToolJob::new(&self.machine, (tag, index), &self.shared.locals, find).map(Box::new)
    }

    fn tool_job(&self, tag: CallTag, index: u32) -> Option<Job> {
        let (ports, mut job) = (&self.shared.ports, self.new_tool_job(tag, index)?);
        job.context.person = Some(Arc::new(Asker { session: self.myself.clone(), tag, index }));
        if let Some(run) = self.spans.of(tag.agent) {
            let (call, _) = self.machine.tool_request(tag, index)?;
            job.span = CallSpan::tool(
                run,
                call,
                job.tool.as_ref().map(|it| &**it.spec()),
                ports.trace_content,
            );
        }
        Some(Job::Tool(job))
    }
}
