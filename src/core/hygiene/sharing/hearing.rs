//! Takes another replica's news into the tables.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::news::{Age, HolderNews, LinkNews, News};
use super::{Incarnation, Peer};
use crate::hygiene::holder::{Holder, Transaction};
use crate::hygiene::pulse::Pulse;
use crate::hygiene::record::Record;
use crate::hygiene::{Close, Ledger, Link, Loss, Moment, contest, hindsight};

/// What the producer in some news is to the holder that is known here.
enum Kinship {
    Successor,
    /// The same process. Under protocol v2 each replica's epoch for it is often another.
    Itself(Ordering),
    Predecessor,
}

impl Ledger {
    /// Its ages are as of `said_at`.
    pub fn hear(&self, peer: &Arc<Peer>, news: &News, said_at: Moment, now: Moment) {
        let budgets = || self.budgets.lock();
        match news {
            News::Holder(news) => self.upsert(&news.id, |record| {
                self.hear_of_holder(record, peer, news, said_at);
            }),
            News::Contest(news) => {
                self.update(&news.id, |it| contest::hear(it, peer.id, news, said_at));
            }
            News::Presence(news) => {
                (self.presence(news.client.clone())).hear(peer.id, news, said_at)
            }
            News::Spent(news) => budgets().hear_spent(&self.policy(), news, said_at),
            News::Balance(news) => budgets().hear_balance(&self.policy(), news, said_at),
            News::Intent(intent) => self.vote(peer.id, intent, now),
            News::Answer(answer) => self.count_vote(peer.id, answer),
            News::Release(release) => self.hear_release(peer.id, release, now),
        }
    }

    /// A replica has left, or has been silent since `last_heard` for too long. It may yet be relaying
    /// for the producers that had a connection there.
    pub fn lose(&self, peer: &Peer, last_heard: Moment) {
        let Some(sharing) = &self.sharing else { return };
        // Two records can date the same moment differently. Nothing that the replica reported itself
        // may pass for a sign that a producer has moved on from it.
        let last_heard = last_heard.max(peer.latest_reported.get() + Duration::from_nanos(1));
        for mut record in self.records.iter_mut() {
            let Some(holder) = record.holder.as_deref_mut() else {
                continue;
            };
            let mut was_open = false;
            for link in holder.links.iter_mut().filter(|link| link.is_at(peer.id)) {
                was_open |= link.closed.set((Close::ByProxy, last_heard)).is_ok();
                *link = Link::elsewhere(&sharing.nobody, &link.news(last_heard), last_heard);
            }
            if was_open {
                holder.lose_sight(peer.id, last_heard);
            }
        }
        (self.presences.iter()).for_each(|it| it.lose(peer.id, last_heard));
    }

    fn hear_of_holder(
        &self,
        record: &mut Record,
        peer: &Arc<Peer>,
        news: &HolderNews,
        now: Moment,
    ) {
        (record.known, record.last_used) = (true, now);
        if let Some(survived) = news.survived {
            (self.families).note_survivor(&news.client, &news.id, survived.at(now));
        }
        let kinship = record.holder.as_deref().map(|it| kinship(it, news, now));
        let order = match kinship.unwrap_or(Kinship::Successor) {
            Kinship::Predecessor => return,
            Kinship::Itself(order) => order,
            Kinship::Successor => {
                let presence = self.presence(news.client.clone());
                let ruling = self.ruling(&news.client, Some(&news.id));
                let since = news.since.at(now);
                let holder = record.seat(&news.id, news.producer, &presence, ruling, since);
                holder.first_seen = news.first_seen.at(now);
                self.families.note_start(&news.client, &news.id, since);
                Ordering::Equal
            }
        };
        let Some(holder) = record.holder.as_deref_mut() else {
            return;
        };
        if let Some((ended, commit)) = news.ended {
            holder.end_heard_at = holder.end_heard_at.max(ended.at(now));
            hindsight::hear_of_end(&mut record.observations, ended.at(now), commit);
        }
        for age in [news.bound, news.ended.map(|(age, _)| age)] {
            peer.latest_reported.advance(Age::last(age, now));
        }
        learn_facts(holder, news, now);
        learn_signs(holder, news, now);
        replace_links(holder, peer, &news.links, now);
        self.learn_of_the_gone(holder, peer, news, now);
        if order == Ordering::Greater {
            holder.advance(news.producer);
        }
        if order != Ordering::Less {
            self.learn_transaction(holder, news, now);
        }
        restart_clocks(holder, news, now);
    }

    /// What replicas that are no longer in the group had of it.
    fn learn_of_the_gone(&self, holder: &mut Holder, peer: &Peer, news: &HolderNews, now: Moment) {
        let Some(sharing) = &self.sharing else { return };
        let orphans = (holder.current_links()).filter(|it| it.is_at(Incarnation::NOBODY));
        if orphans.count() < news.orphans.len() {
            replace_links(holder, &sharing.nobody, &news.orphans, now);
        }
        for (replica, last_heard) in &news.lost_sight {
            holder.lose_sight(*replica, last_heard.at(now));
        }
        if holder.lost_sight.is_empty() {
            return;
        }
        // One that was given up may be back.
        let spoken = &sharing.standing.lock().spoken;
        (holder.lost_sight)
            .retain(|(it, _)| ![peer.id, sharing.own].contains(it) && !spoken.contains(it));
    }

    /// An epoch and a count of ends name one transaction, so no times are compared.
    fn learn_transaction(&self, holder: &mut Holder, news: &HolderNews, now: Moment) {
        if news.ends > holder.ends {
            (holder.ends, holder.transaction) = (news.ends, None);
        }
        if let Some((by, at)) = &news.taken_over
            && matches!(holder.loss.as_deref(), None | Some(Loss::Unexplained))
        {
            let (by, at) = (by.clone(), at.at(now));
            holder.loss = Some(Box::new(Loss::Takeover { by, at }));
        }
        let is_news = news.ends == holder.ends && holder.transaction.is_none();
        let was_aborted = holder.loss.as_deref() == Some(&Loss::Aborted);
        if let Some(opened) = news.opened.filter(|_| is_news && !was_aborted) {
            self.renew_ruling(&news.id, holder);
            holder.transaction = Some(Transaction {
                // Ends can be miscounted while a coordinator's connection moves between replicas.
                // Should this be a transaction that has ended, the next write here starts its clocks.
                confirmed: news.ends == 0,
                ..Transaction::new(holder.ruling.clone(), opened.at(now))
            });
        }
        if let Some(open) = (holder.transaction.as_mut()).filter(|_| news.ends == holder.ends) {
            if let Some(terms) = &news.opened_under {
                open.ruling.soften(terms);
            }
            if news.left_alone {
                open.case.close();
            }
        }
    }
}

fn kinship(holder: &Holder, news: &HolderNews, now: Moment) -> Kinship {
    let (own, told) = (holder.producer, news.producer);
    let order = match own.id == told.id {
        true => told.epoch.cmp(&own.epoch),
        false if Age::last(news.worked, now) > holder.vitals.last_work.get() => Ordering::Greater,
        false => return Kinship::Predecessor,
    };
    let is_same_client = news.client == *holder.identity();
    let has_started_since = news.started_as.is_some_and(|start| {
        Some(start) != holder.started_as && (start.id != own.id || start.epoch > own.epoch)
    });
    let is_from_before =
        (holder.started_as).is_some_and(|start| start.id == told.id && start.epoch > told.epoch);
    match order {
        Ordering::Greater if has_started_since || !is_same_client => Kinship::Successor,
        Ordering::Less if is_from_before || !is_same_client => Kinship::Predecessor,
        _ => Kinship::Itself(order),
    }
}

fn learn_facts(holder: &mut Holder, news: &HolderNews, now: Moment) {
    // A restarted producer's first write often comes before the news of its start.
    let has_restarted = (news.started_as.zip(holder.started_as)).is_some_and(|(told, own)| {
        told.id == holder.producer.id && (own.id != told.id || own.epoch < told.epoch)
    });
    if has_restarted {
        holder.started_as = None;
        (holder.since, holder.lost_sight) = (news.since.at(now), Vec::new());
        *holder.vitals.own_pulse.lock() = Pulse::default();
        *holder.vitals.any_pulse.lock() = Pulse::default();
    }
    if holder.started_as.is_none() || holder.timeout.is_none() {
        holder.started_as = holder.started_as.or(news.started_as);
        holder.timeout = news
            .timeout_ms
            .map(Duration::from_millis)
            .or(holder.timeout);
        holder.clamped_from = news.clamped_from_ms.map(Duration::from_millis);
    }
    holder.library = news.library.or(holder.library);
    holder.proven |= news.proven;
    if news.after_end == Some(news.producer) {
        holder.after_end = news.after_end;
    }
    holder.init_seen |= news.init_seen;
    holder.end_seen |= news.end_seen;
    holder.links_lost |= news.links_lost;
}

fn learn_signs(holder: &Holder, news: &HolderNews, now: Moment) {
    let (vitals, last) = (&holder.vitals, |age| Age::last(age, now));
    vitals.last_work.hear(last(news.worked));
    holder.bound.hear(last(news.bound));
    vitals.last_failure.hear(last(news.failed));
    vitals.writes.hear(last(news.busy), last(news.hindered));
    if let Some(beat) = news.beat {
        vitals
            .own_pulse
            .lock()
            .beat(vitals.last_work.get(), beat.at(now));
    }
}

fn replace_links(holder: &mut Holder, peer: &Arc<Peer>, links: &[LinkNews], now: Moment) {
    // Closing the old ones wakes a watch that rests on one.
    holder.links.retain(|link| {
        let is_replaced = link.is_at(peer.id);
        if is_replaced {
            let _ = link.closed.set((Close::ByProxy, now));
        }
        !is_replaced
    });
    for link in links {
        holder.add_link(Link::elsewhere(peer, link, now));
    }
}

fn restart_clocks(holder: &mut Holder, news: &HolderNews, now: Moment) {
    let Some(transaction) = &mut holder.transaction else {
        return;
    };
    transaction.touched_at = transaction.touched_at.max(Age::last(news.worked, now));
    transaction.restarted_at = transaction.restarted_at.max(Age::last(news.restarted, now));
    let ended_at = Age::last(news.ended.map(|(at, _)| at), now);
    if news.ends > 0 && ended_at > transaction.opened_at {
        transaction.confirmed = false;
        transaction.restarted_at = transaction.restarted_at.max(ended_at);
    }
}
