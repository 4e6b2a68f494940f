//! Seeing a turn through: its progress, the signals that cut it short, and its result.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deputize::command::Prompt;
use deputize::event::{Event, EventKind};
use deputize::report::Report;
use deputize::session::AskRequest;
use deputize::{AgentId, Error, Failure, Outcome, Party, Session, Status, Turn};

use crate::approval::{self, Prompter};
use crate::exit::{Exit, Usage};
use crate::journal::JournalFlag;
use crate::output_file::ReportFlag;
use crate::progress::Progress;
use crate::result::ResultFlags;
use crate::{output, request};

const FRAME: Duration = Duration::from_millis(100);

/// What a command starts once its session is quiet.
#[derive(PartialEq, Eq)]
pub(crate) enum Next {
    Nothing,
    Prompt(Prompt),
    Retry,
}

/// One command's watch over a session.
pub(crate) struct Watch<'a> {
    pub(crate) session: &'a Session,
    /// `None` if the session is not being kept.
    pub(crate) journal: Option<&'a JournalFlag>,
    /// The first event that is news.
    pub(crate) from_seq: u64,
    pub(crate) json: bool,
    pub(crate) report: &'a ReportFlag,
    pub(crate) result: &'a ResultFlags,
    /// Whether to go on for as long as the session has schedules.
    pub(crate) stays: bool,
}

impl Watch<'_> {
    /// Finishes any turn in progress, and then the next.
    pub(crate) async fn run(self, next: Next, signal: impl Future<Output = Exit>) -> Result<Exit> {
        let has_own_schema =
            self.session.view().setup().await?.coordinator().output_schema.is_some();
        let mut is_typed = false;
        let mut progress = Progress::new(self.json, self.from_seq);
        let mut events = self.session.events();
        let (mut work, mut signal) = (pin!(self.turns(next)), pin!(signal));
        let (mut prompter, has_person) = (Prompter::default(), approval::has_person());
        let mut frames = tokio::time::interval(FRAME);
        let ended = loop {
            tokio::select! {
                biased;
                exit = &mut signal => break Ok(Err(exit)),
                turn = &mut work => break turn.map(Ok),
                line = prompter.line() => {
                    prompter.decide(self.session, &line?).await?;
                    prompter.refresh(self.session, || progress.clear()).await?;
                }
                _ = frames.tick(), if !prompter.is_asking() => progress.draw(),
                Some(Ok(event)) = events.next() => {
                    is_typed = asks_for_json(&event).unwrap_or(is_typed);
                    if let Err(error) = progress.show(&event) {
                        break Err(error.into());
                    }
                    if has_person && event.seq >= self.from_seq && approval::changes_requests(&event) {
                        prompter.refresh(self.session, || progress.clear()).await?;
                    }
                }
            }
        };
        let report = match &self.report.file {
            Some(_) => Report::of_session(&self.session.view()).await.ok(),
            None => None,
        };
        let view = self.session.view();
        let (standing, schedules) =
            (self.result.look(&view).await, view.schedules().await.unwrap_or_default());
        self.session.suspend().await;
        let (ended, standing) = (ended?, standing?);
        while let Some(event) = events.next().await {
            let event = event?;
            is_typed = asks_for_json(&event).unwrap_or(is_typed);
            progress.show(&event)?;
        }
        progress.finish();
        report.map_or(Ok(()), |report| self.report.write(|| report))?;
        self.result.write(&view, ended.as_ref().ok().and_then(Option::as_ref), &standing)?;
        if let Some(journal) = self.journal.filter(|_| ended.is_ok() && !schedules.is_empty()) {
            let (count, command) = (
                output::count(schedules.len(), "schedule"),
                journal.command("resume --stay", self.session.id()),
            );
            output::note(format_args!(
                "{count} will fire only while the session is hosted: {command}"
            ));
        }

        match (ended, self.journal) {
            (Ok(Some(turn)), journal) if turn.is_paused() => {
                say_what_waits(&turn, self.session, journal);
                Ok(Exit::Paused)
            }
            (Ok(turn), journal) => {
                let coordinator = turn.as_ref().and_then(Turn::coordinator);
                if let Some(journal) =
                    journal.filter(|_| coordinator.is_some_and(|it| it.status.can_retry()))
                {
                    let command = journal.command("resume --retry", self.session.id());
                    output::note(format_args!(
                        "Cut short. To go on once the cause is mended: {command}"
                    ));
                }
                // A script that reads the JSON must not be given an answer that was never checked.
                let is_unchecked = (is_typed || has_own_schema)
                    && coordinator.is_some_and(|it| it.status.is_abnormal());
                Ok(self.result.judge(
                    conclude(turn.as_ref(), self.json || is_unchecked)?,
                    turn.as_ref(),
                    &standing,
                ))
            }
            (Err(exit), None) => Ok(exit),
            (Err(exit), Some(journal)) => {
                let command = journal.command("resume", self.session.id());
                output::note(format_args!("Suspended. To go on: {command}"));
                Ok(exit)
            }
        }
    }

    /// The last turn. The answers of any before it are printed as they come.
    async fn turns(&self, next: Next) -> Result<Option<Turn>> {
        let (mut turn, view) = (last_turn(self.session, next).await?, self.session.view());
        let mut events = self.session.events().from_seq(self.from_seq);
        let mut is_news = view.seq().await? > self.from_seq + 1;
        while self.stays && !(view.schedules().await?.is_empty() && view.is_quiet().await?) {
            if let Some(answer) =
                turn.as_ref().map(Turn::text).filter(|it| is_news && !self.json && !it.is_empty())
            {
                output::answer(answer)?;
            }
            let last = turn.as_ref().filter(|it| !it.is_paused()).map_or(0, Turn::number);
            (turn, is_news) = (None, true);
            while turn.is_none()
                && let Some(event) = events.next().await
            {
                match event?.kind {
                    EventKind::TurnFinished(finished) if finished.number() > last => {
                        turn = Some((*finished).clone());
                    }
                    EventKind::ScheduleDeleted { .. } if view.schedules().await?.is_empty() => {
                        return Ok(self.session.finished().await?);
                    }
                    _ => {}
                }
            }
        }
        Ok(turn)
    }
}

/// Whether the prompt has a schema, if the event is of one.
fn asks_for_json(event: &Event) -> Option<bool> {
    let EventKind::MessageSent(message) = &event.kind else { return None };
    (message.from == Party::Host && message.to == AgentId::MAIN).then(|| message.schema.is_some())
}

/// With nobody at the terminal, a turn that waits for a person goes no further here.
async fn last_turn(session: &Session, next: Next) -> Result<Option<Turn>, Error> {
    let end = async || {
        if approval::has_person() { session.finished().await } else { session.quiet().await }
    };
    let earlier = end().await?;
    match next {
        Next::Nothing => Ok(earlier),
        Next::Retry => {
            session.retry().await?;
            end().await
        }
        Next::Prompt(prompt) => match ask(session, prompt).await {
            Err(Error::Paused(_)) => end().await,
            Err(Error::Incomplete(turn)) => Ok(Some(*turn)),
            turn => turn.map(Some),
        },
    }
}

fn ask(session: &Session, prompt: Prompt) -> AskRequest {
    let ask = prompt.attachments.into_iter().fold(session.ask(prompt.text), AskRequest::attach);
    prompt.schema.into_iter().map(Arc::unwrap_or_clone).fold(ask, AskRequest::schema)
}

fn say_what_waits(turn: &Turn, session: &Session, journal: Option<&JournalFlag>) {
    output::note("The turn waits for a person:");
    turn.waiting().map(request::describe).for_each(output::aside);
    let (Some(journal), Some(first)) = (journal, turn.waiting().next()) else { return };
    let (verb, more) =
        if first.question().is_some() { ("answer", " TEXT") } else { ("approve", "") };
    let decide =
        |verb, more| journal.command(verb, format_args!("{} {}{more}", session.id(), first.id));
    output::note(format_args!("To decide: {}", decide(verb, more)));
    output::note(format_args!("Or: {}", decide("deny", "")));
    output::note(format_args!("Then to go on: {}", journal.command("resume", session.id())));
}

/// Prints a turn's answer, unless it `is_silent`, and all that it left undone.
pub(crate) fn conclude(turn: Option<&Turn>, is_silent: bool) -> Result<Exit> {
    let turn =
        turn.ok_or_else(|| Usage("the session has not been asked anything; give a prompt".into()))?;
    let is_misfit =
        |it: &Outcome| matches!(it.status, Status::Failed { failure: Failure::Misfit, .. });
    if !is_silent && !turn.text().is_empty() && !turn.coordinator().is_some_and(is_misfit) {
        output::answer(turn.text())?;
    }
    for report in turn.unfinished() {
        output::warning(format_args!("{} ({}) {}", report.agent, report.label, report.status));
    }
    for report in turn.questions() {
        if let Status::AwaitingReply(asked) = &report.status {
            let question = output::brief(&asked.question, 500);
            output::warning(format_args!(
                "{} ({}) still asks: {question}",
                report.agent, report.label
            ));
        }
    }
    match turn.coordinator() {
        Some(outcome) if outcome.status != Status::Completed => {
            Err(Error::Incomplete(Box::new(turn.clone())).into())
        }
        _ => Ok(Exit::Success),
    }
}
