//! Cutting a failing seed down, by leaving out runs of its steps while it still fails in the same way.

use super::{Finding, Hunt, world};
use crate::Error;

pub(super) fn shortest(hunt: &Hunt, seed: u64) -> Result<Finding, Error> {
    let mut best = world::play(hunt, seed, hunt.only.clone())?.finding.ok_or_else(|| {
        Error::Internal(
            format!("seed {seed} failed once and then passed, so something in it does not repeat")
                .into(),
        )
    })?;
    let mut width = best.story.len().div_ceil(2).max(1);
    loop {
        let (mut end, before) = (best.story.len(), best.story.len());
        // From the end, since a late step changes nothing before it.
        while end > 0 {
            let left_out = end.saturating_sub(width)..end;
            let kept = best.story.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
            let found =
                world::play(hunt, seed, Some(kept.map(|(_, step)| step.id.clone()).collect()))?
                    .finding;
            best = found
                .filter(|it| (it.guarantee, &it.check) == (best.guarantee, &best.check))
                .unwrap_or(best);
            end = left_out.start.min(best.story.len());
        }
        if width == 1 && best.story.len() == before {
            return Ok(best);
        }
        width = width.div_ceil(2);
    }
}
