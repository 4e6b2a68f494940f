//! A conversation with a session, on a terminal.

mod screen;
mod story;

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use console::style;
use deputize::hook::ApprovalRequest;
use deputize::{Error, Session};
use rustyline_async::ReadlineEvent;

use self::screen::Screen;
use self::story::Story;
use crate::exit::Exit;
use crate::{approval, output, request};

const FRAME: Duration = Duration::from_millis(50);
const HELP: &str = "\
  TEXT           talk to the coordinator; during a turn, this steers it
  @NAME TEXT     talk to a delegate
  /agents        list the agents
  /stop [NAME]   stop an agent, or the turn, as Ctrl-C does; a message resumes it
  /cost          show what the session has used
  /model NAME    move the session to another model
  /retry         go on with what a budget or an outage cut short
  /quit          leave, as Ctrl-D does; work in progress is kept for next time
  //TEXT         send a line that begins with / or @";

struct Chat<'a> {
    session: &'a Session,
    story: Story,
    /// The request that the next line decides.
    asking: Option<ApprovalRequest>,
}

/// Goes on until the person leaves. Events from `from_seq` on are news.
pub(crate) async fn hold(
    session: &Session,
    from_seq: u64,
    signal: impl Future<Output = Exit>,
) -> Result<Exit> {
    let (mut screen, mut chat) =
        (Screen::open()?, Chat { session, story: Story::default(), asking: None });
    let (mut events, mut deltas) = (session.events(), session.deltas());
    let (mut signal, mut frames) = (pin!(signal), tokio::time::interval(FRAME));
    frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    output::aside(style("/help lists the commands, and Ctrl-D leaves.").for_stderr().dim());
    loop {
        tokio::select! {
            biased;
            exit = &mut signal => return Ok(exit),
            typed = screen.typed() => match chat.obey(typed?).await {
                Ok(Some(exit)) => return Ok(exit),
                Ok(None) => {}
                Err(Error::Refused(refusal)) => output::error(refusal),
                Err(error) => return Err(error.into()),
            },
            _ = frames.tick() => screen.draw(&chat.live())?,
            Some(delta) = deltas.next() => chat.story.hear(&delta),
            event = events.next() => {
                // The stream ends only with the session, and any call then says why.
                let Some(event) = event.transpose()? else { return Ok(session.quiet().await.map(|_| Exit::Failure)?) };
                chat.story.tell(&event, event.seq >= from_seq).into_iter().for_each(output::aside);
                if event.seq >= from_seq && approval::changes_requests(&event) {
                    chat.show_first_request().await?;
                }
            }
        }
    }
}

impl Chat<'_> {
    fn live(&self) -> Vec<String> {
        let (rows, columns) = Screen::size();
        let choices = self
            .asking
            .iter()
            .map(|it| style(request::choices(it)).for_stderr().yellow().to_string());
        self.story.live(rows.saturating_sub(4), columns).into_iter().chain(choices).collect()
    }

    async fn show_first_request(&mut self) -> Result<(), Error> {
        let first = self.session.view().approvals().await?.into_iter().next();
        if first != self.asking {
            first.iter().map(request::describe).for_each(output::aside);
            self.asking = first;
        }
        Ok(())
    }

    /// Gives an exit status if the person leaves.
    async fn obey(&mut self, typed: ReadlineEvent) -> Result<Option<Exit>, Error> {
        let line = match &typed {
            ReadlineEvent::Eof => "/quit",
            ReadlineEvent::Interrupted => "/stop",
            ReadlineEvent::Line(line) => line.trim(),
        };
        let (word, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(word, rest)| (word, rest.trim()));
        match (word.to_lowercase().as_str(), rest) {
            ("", _) => {}
            _ if let Some(text) = line.strip_prefix("//") => self.say(text).await?,
            ("/quit" | "/exit", _) => return Ok(Some(Exit::Success)),
            ("/help", _) => output::aside(HELP),
            ("/agents", _) => {
                output::aside(self.story.agents(usize::MAX >> 1, Screen::size().1).join("\n"));
            }
            ("/cost", _) => output::note(output::usage(self.session.view().usage().await?)),
            ("/model", model) => self.session.set_model(model).await?,
            ("/retry", _) => self.session.retry().await?,
            ("/stop", "") if self.session.view().is_quiet().await? => {
                output::note("No turn is in progress. Ctrl-D leaves.");
            }
            ("/stop", "") => self.session.interrupt_all().await?,
            ("/stop", agent) => self.session.interrupt(agent.trim_start_matches('@')).await?,
            // A path is no command.
            (command, _)
                if command
                    .strip_prefix('/')
                    .is_some_and(|it| it.chars().all(char::is_alphabetic)) =>
            {
                output::error(format_args!("there is no command {command}; /help lists them"));
            }
            _ if let Some(agent) = word.strip_prefix('@') => {
                self.session.send(agent.trim_end_matches([':', ',']), rest).await.map(drop)?;
            }
            _ => self.say(line).await?,
        }
        Ok(None)
    }

    async fn say(&mut self, text: &str) -> Result<(), Error> {
        let Some(asked) = &self.asking else {
            return self.session.send("main", text).await.map(drop);
        };
        self.session.decide(asked.id, request::decision(asked, text), request::user()).await?;
        // No line decides the next request before that has been shown.
        self.asking = None;
        Ok(())
    }
}
