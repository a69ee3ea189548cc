//! Keeps overrides the same on every replica.
//!
//! An override is known by its target and its `since`. Of two for one target the later stands, and one
//! that has ended does not come back from a returning replica's file while any other remembers its end.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{LONGEST, MAX_OVERRIDES, Override, Overrides, Target};
use crate::observe::Time;

const MAX_ENDED: usize = 10 * MAX_OVERRIDES;

/// These field names are keys in the state topic.
#[derive(Serialize, Deserialize)]
pub struct Change {
    #[serde(flatten)]
    of: Override,
    /// In place of its `until`, which is by another clock. Zero once it has ended.
    left_ms: u32,
    lifted_by: Option<String>,
}

#[derive(Default)]
pub(super) struct History {
    /// The last to end of each target's, with who lifted it. The oldest is first.
    ended: Vec<(Override, Option<String>)>,
    is_untold: bool,
}

impl History {
    /// Makes it later than any before it, even if that came from a clock that is ahead.
    pub fn set(&mut self, new: &mut Override, replaced: Option<&Override>) {
        let ended = self.ended.iter().map(|(it, _)| it);
        let earlier = ended.filter(|it| it.target == new.target).chain(replaced);
        let next = earlier
            .map(|it| it.since.millis() + 1)
            .fold(new.since.millis(), u64::max);
        new.since = Time::from_millis(next as i64).unwrap_or(new.since);
        self.is_untold = true;
    }

    pub fn lifted(&mut self, lifted: &Override, by: &str) {
        self.ended(lifted, Some(by.to_owned()));
        self.is_untold = true;
    }

    pub fn has_ended(&self, target: &Target) -> bool {
        self.ended.iter().any(|(it, _)| it.target == *target)
    }

    pub fn ended(&mut self, ended: &Override, by: Option<String>) {
        let is_over = |it: &Override| Time::now().since(it.since) > LONGEST;
        (self.ended).retain(|(it, _)| it.target != ended.target && !is_over(it));
        if self.ended.len() == MAX_ENDED {
            self.ended.remove(0);
        }
        self.ended.push((ended.clone(), by));
    }
}

impl Overrides {
    /// All that it knows, if that has changed here.
    pub fn tell(&self, is_wanted: bool) -> Vec<Change> {
        let (in_force, history) = (self.in_force.lock(), &mut *self.history.lock());
        if !mem::take(&mut history.is_untold) && !is_wanted {
            return Vec::new();
        }
        let change = |of: &Override, left: Duration, lifted_by| Change {
            of: of.clone(),
            left_ms: left.min(LONGEST).as_millis() as u32,
            lifted_by,
        };
        let ended = (history.ended.iter()).map(|(it, by)| change(it, Duration::ZERO, by.clone()));
        let standing = (in_force.iter()).map(|it| change(it, it.until.since(Time::now()), None));
        ended.chain(standing).collect()
    }

    /// It blocks.
    pub fn hear(
        &self,
        Change {
            mut of,
            left_ms,
            lifted_by,
        }: Change,
    ) {
        let outcome = self.change(|in_force| {
            let history = &mut *self.history.lock();
            let mut ended = history.ended.iter().map(|(it, _)| it);
            let is_stale = ended.any(|it| it.target == of.target && it.since >= of.since);
            let own = in_force.iter().position(|it| it.target == of.target);
            let is_later = own.is_none_or(|at| {
                in_force[at].since < of.since || in_force[at].since == of.since && left_ms == 0
            });
            (!is_stale && is_later).then_some(())?;
            let replaced = own.map(|at| in_force.remove(at));
            if left_ms == 0 {
                history.ended(&of, lifted_by.clone());
                let action = lifted_by.as_ref().map_or("expired", |_| "lifted");
                return replaced.map(|it| (action, it, lifted_by));
            }
            of.until = Time(Time::now().0 + Duration::from_millis(left_ms.into()).min(LONGEST));
            // Two replicas may each have let in the last.
            (in_force.len() < 2 * MAX_OVERRIDES).then(|| in_force.push(of.clone()))?;
            Some(("set", of.clone(), Some(of.by)))
        });
        if let Some((action, it, by)) = outcome {
            self.report(action, &it, by.as_deref());
            // A failure has been reported, and `retry_save` follows it up.
            let _ = self.save();
        }
    }
}
