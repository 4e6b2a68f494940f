//! Giving one request to the host's callbacks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;

use super::panic_text;
use crate::machine::WorkResult;
use crate::port::{Attendant, ToolContext};
use crate::protocol::Decision;
use crate::state::session::OpenApproval;

/// A turn is not reported as paused until someone has been told, so that must not take long.
const LONGEST_ANNOUNCEMENT: Duration = Duration::from_secs(30);

pub(super) struct AttendJob {
    pub(super) attendant: Arc<dyn Attendant>,
    pub(super) open: OpenApproval,
    pub(super) context: ToolContext,
}

impl AttendJob {
    pub(super) async fn run(&self, report: impl Fn(WorkResult)) {
        let Self { attendant, open: OpenApproval { request, announced, .. }, context } = self;
        if !announced {
            let announcing = unless_it_panics(async {
                OptionFuture::from(attendant.announce(request, context)).await
            });
            let result = tokio::time::timeout(LONGEST_ANNOUNCEMENT, announcing)
                .await
                .unwrap_or(Err("it took over 30s".into()));
            if let Some(result) = result.transpose() {
                report(WorkResult::Announced(request.id, result.flatten()));
            }
        }
        let decided = unless_it_panics(async {
            OptionFuture::from(attendant.decide(request, context)).await
        })
        .await;
        report(WorkResult::Attended(
            request.id,
            decided.unwrap_or_else(|cause| Some(Decision::deny(cause))),
        ));
    }
}

async fn unless_it_panics<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let ended = AssertUnwindSafe(work).catch_unwind().await;
    ended.map_err(|panic| format!("the host's callback panicked: {}", panic_text(&*panic)))
}
