//! A worker's look at the journal, once a second: whether it can still reach it, and which sessions have
//! commands posted that no worker is reading.

use std::collections::HashMap;
use std::time::Duration;

use temporalio_client::WorkflowSignalOptions;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::attempt::HEARTBEAT;
use super::placement::Placement;
use crate::SessionId;
use crate::journal::JournalError;

/// The most looks between two wakes of a session whose inbox stays unread.
const MOST_LOOKS_BETWEEN_WAKES: u32 = 64;
const WAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// Wakes resting sessions until the journal has been silent for the heartbeat timeout.
pub(super) async fn until_cut_off(cluster: &Cluster) {
    let (mut looks, mut wakes) = (HashMap::<SessionId, u32>::new(), JoinSet::new());
    while let Ok(unread) = timeout(cluster.temporal.heartbeat_timeout, unread(cluster)).await {
        looks = unread
            .into_iter()
            .map(|id| (id.clone(), looks.get(&id).map_or(1, |it| it.wrapping_add(1))))
            .collect();
        while wakes.try_join_next().is_some() {}
        // Not at the first look, since a session that is hosted reads its inbox by itself.
        let is_due = |looks: u32| {
            looks > 1 && (looks.is_power_of_two() || looks.is_multiple_of(MOST_LOOKS_BETWEEN_WAKES))
        };
        for (id, _) in looks.iter().filter(|&(_, &looks)| is_due(looks)) {
            let placement = cluster.client.get_workflow_handle::<Placement>(id.as_str());
            // One that Temporal does not know is not the cluster's, or has no job.
            wakes.spawn(timeout(WAKE_TIMEOUT, async move {
                placement
                    .signal(Placement::wake, (), WorkflowSignalOptions::default())
                    .await
                    .is_ok()
            }));
        }
        sleep(HEARTBEAT).await;
    }
}

/// The sessions that have something in their inboxes. It waits until the journal can be reached.
pub(super) async fn unread(cluster: &Cluster) -> Vec<SessionId> {
    while let Ok(journal) = cluster.runtime.journal() {
        match journal.inboxes().await {
            Err(JournalError::Unreachable { .. }) => sleep(HEARTBEAT).await,
            answered => return answered.unwrap_or_default(),
        }
    }
    Vec::new()
}
