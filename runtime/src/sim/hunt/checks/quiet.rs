//! Once a session is quiet it holds no task but its own actor, and once it is dropped, nothing.

use std::time::Duration;

use super::super::ledger::World;
use super::{Fault, fold, views};
use crate::sim::Guarantee;
use crate::{Error, Runtime, Session};

/// The session's actor, and its alarm.
const TASKS_AT_REST: usize = 2;

fn require_at_most(world: &World, tasks: usize, when: &str) {
    let alive = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let calls = world.ledger.lock().ends.iter().filter(|it| it.is_none()).count();
    if alive > tasks || calls > 0 {
        world.report(Fault::new(
            Guarantee::G7,
            "quiet",
            0,
            format_args!("{alive} tasks and {calls} calls were left {when}"),
        ));
    }
}

pub(in super::super) async fn at_rest(
    world: &World,
    runtime: &Runtime,
    session: Option<&Session>,
) -> Result<(), Error> {
    // What has been told to stop needs a turn of the scheduler to do so.
    tokio::time::sleep(Duration::from_mins(2)).await;
    require_at_most(world, TASKS_AT_REST, "when all was quiet");
    let Some(session) = session.filter(|it| !it.handle().has_ended()) else { return Ok(()) };
    views::compare(world, session).await?;
    fold::compare(world, runtime, session).await
}

pub(in super::super) fn after_shutdown(world: &World) {
    require_at_most(world, 0, "after the runtime was dropped");
}
