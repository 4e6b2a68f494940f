//! `deputize console`.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use deputize::Runtime;
use deputize::serve::{Api, Listening};

use super::serve::{TOKEN_VARIABLE, address};
use crate::exit::{Exit, Usage};
use crate::flags::LimitFlags;
use crate::journal::JournalFlag;
use crate::team::{self, TeamFlags};
use crate::{output, signal};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It shows the sessions of any process that uses the journal. With a model it can start them too.
The token in its URL is new at each start, unless DEPUTIZE_TOKEN is set."
)]
pub(crate) struct Console {
    /// A port of loopback [default: any that is free]
    #[arg(long, value_name = "PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    journal: JournalFlag,
    #[command(flatten)]
    team: TeamFlags,
}

impl Console {
    pub(super) async fn run(self) -> Result<Exit> {
        if let Some(address) = self.listen.filter(|it| !it.ip().is_loopback()) {
            Err(Usage(format!(
                "{address} is not loopback; to listen there, use serve --api --public"
            )))?;
        }
        let signal = signal::listen()?;
        let builder = self.team.builder()?.questions(true);
        let runtime = team::build(self.journal.open().await?.keep(builder))?;
        let template = self.team.template(self.limits);
        let api = Api::new(&runtime).name("console").session(move |session, _| template(session));
        let (_listening, url) = listen(api, self.listen).await?;
        show(&url, &runtime, signal).await
    }
}

/// Serves the console on loopback, and gives its URL with the token.
pub(super) async fn listen(api: Api, address: Option<SocketAddr>) -> Result<(Listening, String)> {
    let token = std::env::var(TOKEN_VARIABLE).or_else(|_| new_token())?;
    let listening =
        api.token(&token).listen(address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into())).await?;
    // After the #, so that no request line or log has it.
    let token: String = url::form_urlencoded::byte_serialize(token.trim().as_bytes()).collect();
    let url = format!("{}#token={token}", listening.console_url());
    Ok((listening, url))
}

/// Prints the URL, and goes on until a signal.
pub(super) async fn show(url: &str, runtime: &Runtime, signal: signal::Signal) -> Result<Exit> {
    output::note("Open the console at this URL. Ctrl-C ends it.");
    let exit = match output::line(url) {
        Ok(()) => Ok(signal.guarding(runtime).await),
        Err(error) => Err(error.into()),
    };
    runtime.shutdown().await;
    exit
}

fn new_token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("no token could be made: {error}"))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
