//! Keeps the overrides the same on every replica.
//!
//! An override is identified by its target and its `since`. If two have the same target, the later
//! one wins. An override that has ended does not come back from a returning replica's file, as long
//! as any other replica remembers that it ended.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Author, MAX_DURATION, MAX_OVERRIDES, Override, Overrides, Target};
use crate::observe::Time;

const MAX_ENDED: usize = 10 * MAX_OVERRIDES;

/// An override as it is sent between replicas. These field names are keys in the state topic.
#[derive(Serialize, Deserialize)]
pub struct ReplicatedOverride {
    #[serde(flatten)]
    of: Override,
    /// The time that the override has left, or zero once it has ended. It replaces `until`, which
    /// comes from the sender's clock.
    left_ms: u32,
    lifted_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lifted_with: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Tombstones {
    /// The last override to end for each target, with who lifted it, oldest first.
    ended: Vec<(Override, Option<Author>)>,
    needs_export: bool,
}

impl Tombstones {
    /// Notes a new override. Its `since` is moved past that of every earlier override for the
    /// target, since those may come from a clock that is ahead.
    pub fn set(&mut self, new: &mut Override, replaced: Option<&Override>) {
        let ended = self.ended.iter().map(|(earlier, _)| earlier);
        let earlier = ended
            .filter(|earlier| earlier.target == new.target)
            .chain(replaced);
        let next = earlier
            .map(|earlier| earlier.since.millis() + 1)
            .fold(new.since.millis(), u64::max);
        new.since = Time::from_millis(next as i64).unwrap_or(new.since);
        self.needs_export = true;
    }

    pub fn lifted(&mut self, lifted: &Override, by: &Author) {
        self.ended(lifted, Some(by.clone()));
        self.needs_export = true;
    }

    pub fn has_ended(&self, target: &Target) -> bool {
        self.ended.iter().any(|(ended, _)| ended.target == *target)
    }

    pub fn ended(&mut self, ended: &Override, by: Option<Author>) {
        let is_over = |existing: &Override| Time::now().since(existing.since) > MAX_DURATION;
        self.ended
            .retain(|(other, _)| other.target != ended.target && !is_over(other));
        if self.ended.len() == MAX_ENDED {
            self.ended.remove(0);
        }
        self.ended.push((ended.clone(), by));
    }
}

impl Overrides {
    /// Returns every override, in force or ended, if any has changed on this replica or if
    /// `is_wanted` is set.
    pub fn export(&self, is_wanted: bool) -> Vec<ReplicatedOverride> {
        let (in_force, tombstones) = (self.in_force.lock(), &mut *self.tombstones.lock());
        if !mem::take(&mut tombstones.needs_export) && !is_wanted {
            return Vec::new();
        }
        let change = |of: &Override, left: Duration, lifter: Option<&Author>| ReplicatedOverride {
            of: of.clone(),
            left_ms: left.min(MAX_DURATION).as_millis() as u32,
            lifted_by: lifter.map(|lifter| lifter.by.clone()),
            lifted_with: lifter.and_then(|lifter| lifter.token.clone()),
        };
        let ended = tombstones
            .ended
            .iter()
            .map(|(ended, by)| change(ended, Duration::ZERO, by.as_ref()));
        let active = in_force
            .iter()
            .map(|active| change(active, active.until.since(Time::now()), None));
        ended.chain(active).collect()
    }

    /// Applies a change from another replica. This blocks on the disk.
    pub fn apply(
        &self,
        ReplicatedOverride {
            mut of,
            left_ms,
            lifted_by,
            lifted_with: token,
        }: ReplicatedOverride,
    ) {
        let lifted_by = lifted_by.map(|by| Author { by, token });
        let outcome = self.change(|in_force| {
            let tombstones = &mut *self.tombstones.lock();
            let mut ended = tombstones.ended.iter().map(|(ended, _)| ended);
            let is_stale = ended.any(|ended| ended.target == of.target && ended.since >= of.since);
            let own = in_force
                .iter()
                .position(|active| active.target == of.target);
            let is_later = own.is_none_or(|at| {
                in_force[at].since < of.since || in_force[at].since == of.since && left_ms == 0
            });
            if is_stale || !is_later {
                return None;
            }
            let replaced = own.map(|at| in_force.remove(at));
            if left_ms == 0 {
                tombstones.ended(&of, lifted_by.clone());
                let action = lifted_by.as_ref().map_or("expired", |_| "lifted");
                return replaced.map(|active| (action, active, lifted_by));
            }
            of.until =
                Time(Time::now().0 + Duration::from_millis(left_ms.into()).min(MAX_DURATION));
            // The limit is doubled here, because two replicas may each have accepted the last
            // override that fits.
            if in_force.len() >= 2 * MAX_OVERRIDES {
                return None;
            }
            in_force.push(of.clone());
            Some(("set", of.clone(), Some(of.author)))
        });
        if let Some((action, changed, by)) = outcome {
            self.report(action, &changed, by.as_ref());
            // A failure has been reported, and `retry_save` tries again later.
            let _ = self.save();
        }
    }
}
