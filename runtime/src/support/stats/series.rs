//! How many delegates were running and queued over time, in bounded space.

use std::time::Duration;

use crate::AgentState;

/// More than a chart can show.
const MAX_POINTS: usize = 2048;

/// The delegates that hold a permit, and those that wait for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) running: u32,
    pub(crate) queued: u32,
}

impl Load {
    /// Counts a delegate's change of state.
    pub(crate) fn shift(&mut self, left: AgentState, entered: AgentState) {
        let counts =
            [(&mut self.running, AgentState::Running), (&mut self.queued, AgentState::Queued)];
        for (count, state) in counts {
            *count =
                (*count + u32::from(entered == state)).saturating_sub(u32::from(left == state));
        }
    }
}

/// A step function. It is exact until it has many steps, and then keeps one for each stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Series {
    pub(crate) points: Vec<(Duration, Load)>,
    stretch: Duration,
}

impl Series {
    pub(crate) fn set(&mut self, at: Duration, load: Load) {
        match self.points.last_mut() {
            Some((since, last)) if at <= *since + self.stretch => *last = load,
            _ => self.points.push((at, load)),
        }
        if self.points.len() > MAX_POINTS {
            self.stretch = at / 512;
            for (at, load) in std::mem::take(&mut self.points) {
                self.set(at, load);
            }
        }
    }
}
