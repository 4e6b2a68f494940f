//! Printing what the library logs about servers, which is no session's event: an outage, a handover.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::{Layer, Registry};

use crate::output;

struct Notices;

pub(crate) fn layer() -> Box<dyn Layer<Registry> + Send + Sync> {
    Notices
        .with_filter(Targets::new().with_targets([
            ("deputize::journal", Level::INFO),
            ("deputize::cluster", Level::INFO),
            ("deputize::model", Level::INFO),
            ("deputize::sandbox", Level::INFO),
        ]))
        .boxed()
}

impl Layer<Registry> for Notices {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, Registry>) {
        event.record(&mut |_: &Field, message: &dyn Debug| match *event.metadata().level() {
            Level::INFO => output::note(format_args!("{message:?}")),
            _ => output::warning(format_args!("{message:?}")),
        });
    }
}
