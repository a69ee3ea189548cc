//! Keeps an id's takeover history the same on every replica, because a challenger may come to any.

use std::mem;
use std::time::Duration;

use super::{Challenge, Instance, MAX_INSTANCES, TakeoverHistory};
use crate::base::{Identity, Moment, TransactionalId};
use crate::peers::ReplicaId;
use crate::peers::message::{Age, TakeoverUpdate};

/// How long a report of an InitProducerId in flight counts. Its replica repeats the report each
/// second.
const REMOTE_INIT_TIMEOUT: Duration = Duration::from_millis(1_500);

impl TakeoverHistory {
    /// Gives `None` if there is nothing new, unless `force` is set. `is_starting` says whether an
    /// InitProducerId is in flight, or is about to be tried again.
    pub(in crate::ids) fn export(
        &mut self,
        id: &TransactionalId,
        holder: &Identity,
        is_starting: bool,
        force: bool,
        now: Moment,
    ) -> Option<TakeoverUpdate> {
        if !mem::replace(&mut self.needs_export, is_starting) && !is_starting && !force {
            return None;
        }
        let age = |at: Moment| Age::of(at, now);
        let challenges = self
            .challenges
            .iter()
            .map(|own| (own.principal.clone(), age(own.first), age(own.last)));
        let instances = self
            .former_holders
            .iter()
            .map(|own| (own.principal.clone(), own.source, age(own.first_seen)));
        Some(TakeoverUpdate {
            id: id.clone(),
            holder: holder.clone(),
            starting: is_starting,
            takeover: self
                .last_takeover
                .as_ref()
                .map(|(at, from)| (age(*at), from.clone())),
            flapping_until: Age::of_last(self.flapping_until, now),
            fought_over: self.fought_over_at.map(age),
            challenges: challenges.collect(),
            instances: instances.collect(),
        })
    }

    /// `held_since` is given if the update's holder is this replica's too. Only then do its
    /// challenges count.
    pub(in crate::ids) fn apply(
        &mut self,
        peer: ReplicaId,
        update: &TakeoverUpdate,
        held_since: Option<Moment>,
        pause: Duration,
        now: Moment,
    ) {
        self.remote_init.take_if(|(replica, _)| *replica == peer);
        if update.starting {
            self.remote_init = Some((peer, now + REMOTE_INIT_TIMEOUT));
        }
        if let Some((at, from)) = &update.takeover
            && self
                .last_takeover
                .as_ref()
                .is_none_or(|(own, _)| *own < at.at(now))
        {
            self.last_takeover = Some((at.at(now), from.clone()));
        }
        self.flapping_until = self
            .flapping_until
            .max(Age::last(update.flapping_until, now));
        self.fought_over_at = (self.fought_over_at).max(update.fought_over.map(|age| age.at(now)));
        for (principal, source, first_seen) in &update.instances {
            if !self
                .former_holders
                .iter()
                .any(|former| former.is(principal, *source))
            {
                self.remember(Instance {
                    principal: principal.clone(),
                    source: *source,
                    first_seen: first_seen.at(now),
                });
            }
        }
        self.challenges
            .retain(|challenge| now.since(challenge.last) < pause);
        let Some(held_since) = held_since else { return };
        for (principal, first, last) in &update.challenges {
            let (first, last) = (first.at(now).max(held_since), last.at(now));
            let has_room = self.challenges.len() < MAX_INSTANCES;
            match self
                .challenges
                .iter_mut()
                .find(|own| own.principal == *principal)
            {
                _ if now.since(last) >= pause => {}
                Some(own) => (own.first, own.last) = (own.first.min(first), own.last.max(last)),
                None if has_room => self.challenges.push(Challenge {
                    principal: principal.clone(),
                    first,
                    last,
                }),
                None => {}
            }
        }
    }
}
