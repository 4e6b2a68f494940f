//! The semaphore that caps a session's running delegates.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Permits {
    semaphore: Arc<Semaphore>,
    /// How many exist, free or held.
    count: usize,
}

impl Permits {
    pub(super) fn new() -> Self {
        Self { semaphore: Arc::new(Semaphore::new(0)), count: 0 }
    }

    /// A permit, if fewer than `cap` are held. When the cap is lowered nobody loses a permit: those
    /// past it are destroyed as they come back.
    pub(super) fn take(&mut self, cap: u32) -> Option<OwnedSemaphorePermit> {
        let cap = cap as usize;
        if self.count < cap {
            self.semaphore.add_permits(cap - self.count);
            self.count = cap;
        } else if self.count > cap {
            self.count -= self.semaphore.forget_permits(self.count - cap);
        }
        self.semaphore.clone().try_acquire_owned().ok()
    }
}
