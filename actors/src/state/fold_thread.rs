//! The part of the fold that moves one agent's thread on: model calls, tool calls, mail and reminders.

use std::sync::Arc;

use super::agent::Agent;
use super::fold::require;
use super::repeats::{Repeats, Round};
use super::reply_kind::ReplyKind;
use super::run::{CallState, Calls, LiveRun, Phase, Retry};
use crate::protocol::{
    MailLeft, Message, ModelErrorKind, Reminder, Reply, Timestamp, ToolResult, UnreadMail,
};

impl Agent {
    /// Its run, if that has a model call in flight.
    pub(super) fn calling(&mut self) -> Option<&mut LiveRun> {
        self.run_mut().filter(|run| matches!(run.phase, Phase::Calling { .. }))
    }

    pub(super) fn replied(&mut self, reply: &Arc<Reply>, at: Timestamp) -> Option<()> {
        let (is_remote, is_typed) = (self.origin.is_remote(), self.told_schema().is_some());
        let kind =
            reply.calls.is_empty().then(|| match ReplyKind::of(reply, &self.profile, is_typed) {
                // What a remote's task came to is for the remote to say.
                ReplyKind::Empty | ReplyKind::CallAsText if is_remote => ReplyKind::Answer,
                kind => kind,
            });
        let keeps_answers = self.origin.parent.is_some() && !is_typed;
        let has_news = self.mailbox.has_news_of_work();
        let phase = kind
            .map_or_else(|| Phase::Tools(Calls::new(reply.clone(), &self.profile)), Phase::Replied);
        let run = self.calling()?;
        run.retry = Retry::default();
        run.pace.call_time = run.running_time(at).saturating_sub(run.pace.called_at);
        run.pace.call_cost = reply.usage.cost;
        if reply.task_done || kind.is_none() {
            run.must_report = None;
        }
        if kind != Some(ReplyKind::CallAsText) && !reply.text.trim().is_empty() {
            run.output = Some(match &run.answers {
                Some(earlier) if !is_remote && *earlier == reply.text => earlier.clone(),
                Some(earlier) => format!("{earlier}\n\n{}", reply.text).into(),
                None => reply.text.clone(),
            });
            // Each of a remote's replies answers a message of its own, so none replaces another.
            if is_remote || keeps_answers && kind.is_some() && !run.owns_work() && !has_news {
                run.answers.clone_from(&run.output);
            }
        }
        let is_nameless = kind.is_none() && reply.calls.iter().all(|it| it.name.trim().is_empty());
        run.non_answers = match kind {
            None | Some(ReplyKind::Answer | ReplyKind::Cut) if !is_nameless => 0,
            // It is only waiting, or has mail to read.
            Some(ReplyKind::Empty) if run.owns_work() || has_news => run.non_answers,
            _ => run.non_answers + 1,
        };
        run.phase = phase;
        self.mailbox.answered();
        self.thread.push(Message::Assistant(reply.clone()));
        Some(())
    }

    pub(super) fn model_failed(&mut self, kind: ModelErrorKind) -> Option<()> {
        let unanswered = self.mailbox.unanswered_positions().iter();
        let mail: usize =
            unanswered.filter_map(|&at| self.thread.messages.get(at)).map(Message::bytes).sum();
        let thread: usize = self.thread.context().iter().map(Message::bytes).sum();
        let run = self.calling()?;
        let must_compact = kind == ModelErrorKind::ContextOverflow;
        // Mail that was a small part of the request is not to blame.
        if must_compact
            && matches!(run.phase, Phase::Calling { compaction: false, .. })
            && mail > thread / 4
        {
            run.mail_room = Some(mail / 2);
        }
        let overflows = run.retry.overflows + u32::from(must_compact);
        run.retry = Retry { overflows, must_compact, ..Retry::default() };
        run.phase = Phase::Ready;
        Some(())
    }

    pub(super) fn compacted(
        &mut self,
        summary: &Arc<str>,
        kept: u32,
        first_chars: Option<u32>,
        unread: Option<&UnreadMail>,
    ) -> Option<()> {
        let run = self.calling()?;
        run.retry = Retry { overflows: run.retry.overflows, ..Retry::default() };
        run.phase = Phase::Ready;
        let taken_back = unread.map_or(&[][..], |_| self.mailbox.unanswered_positions());
        self.thread.compact(summary.clone(), kept as usize, first_chars, taken_back)?;
        if unread.is_none() && !self.mailbox.unanswered_positions().is_empty() {
            self.mailbox.answered(); // A log of format 1 has such mail summarised.
        }
        unread.map_or(Some(()), |unread| self.mailbox.take_back(unread))
    }

    pub(super) fn tool_finished(&mut self, call: u32, result: &Arc<ToolResult>) -> Option<()> {
        let run = self.run_mut()?;
        run.tool_uses += 1;
        let calls = run.calls_mut()?;
        calls.set(call, CallState::Done(result.clone()))?;
        if let Some(results) = calls.results() {
            let round = Round(calls.reply.clone(), results.clone());
            run.repeats.push(round);
            if run.repeats.cycle().0 == 1 {
                run.reminded.retain(|&reason| reason != Reminder::Repeating);
            }
            run.phase = Phase::Ready;
            self.thread.push(Message::ToolResults(results));
        }
        Some(())
    }

    pub(super) fn mail_read(
        &mut self,
        text: &Arc<str>,
        left: Option<MailLeft>,
        files_shown: Option<u32>,
        chain_depth: u32,
    ) -> Option<()> {
        let run = self.between_calls()?;
        (run.chain_depth, run.repeats) = (chain_depth, Repeats::default());
        if run.model_calls == 0 {
            run.opening = Some(text.clone());
        }
        let attachments = self.mailbox.read(left, files_shown, self.thread.messages.len())?;
        self.thread.push_mail(text.clone(), &attachments);
        Some(())
    }

    pub(super) fn briefed(&mut self, text: &str) -> Option<()> {
        self.between_calls()?;
        self.needs_briefing = false;
        self.thread.extend_last(text)
    }

    pub(super) fn reminded(&mut self, reason: Reminder, text: &Arc<str>) -> Option<()> {
        let run = self.between_calls()?;
        if !run.reminded.contains(&reason) {
            run.reminded.push(reason);
        }
        run.repairs += u32::from(reason == Reminder::Misfit);
        if reason.cuts_short().is_some() {
            run.must_report = Some(reason);
        }
        self.thread.push(Message::User(text.clone()));
        Some(())
    }

    /// Its run, made ready for a model call, unless a reply's calls are open.
    fn between_calls(&mut self) -> Option<&mut LiveRun> {
        let run = self.run_mut()?;
        require(run.calls().is_none())?;
        run.phase = Phase::Ready;
        Some(run)
    }
}
