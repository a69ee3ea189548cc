//! The budgets of new producer ids. A start takes a token from its rule's budget, and another from
//! the cluster's.

mod budget;
mod flink;
mod remote;
mod shares;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use budget::{Budget, Counted, Limit, Limits, Ticket};
pub use flink::Overdraft;
pub use remote::{BucketBalance, TokensSpent};
use shares::{Account, Shares};
use smallvec::SmallVec;

use super::Reason;
use crate::base::{Identity, Moment, Spender, Tenant, TransactionalId};
use crate::policy::{MatchedRule, Policy, RatePer, Rule};

type Table = HashMap<BudgetKey, (Budget, flink::Notice)>;

#[derive(Debug)]
pub struct Budgets {
    budgets: Table,
    capacity: usize,
    shares: Shares,
    /// How many reservations have been made.
    serial: u64,
    /// Counts the spent tokens that the other replicas have yet to be told of. It is `None` for a
    /// proxy that runs alone.
    unexported: Option<HashMap<Charge, u32>>,
    overflows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum BudgetKey {
    Rule(RuleBudget),
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct RuleBudget {
    rule: Arc<str>,
    /// `None` stands for all of the rule's clients together.
    owner: Option<Tenant>,
    /// The budget is that of the owner's Flink jobs.
    flink: bool,
}

/// What a new producer id is charged to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Charge {
    budget: RuleBudget,
    transactional: bool,
    spender: Spender,
}

/// A reserved token from each bucket that applies. They may not be usable yet.
#[derive(Debug)]
pub(super) struct Tokens {
    charge: Charge,
    reservations: SmallVec<[Reservation; 2]>,
}

#[derive(Debug)]
struct Reservation {
    key: BudgetKey,
    /// The spender's account, unless the budget was too nearly full for shares to matter.
    account: Option<Account>,
    ticket: Ticket,
    taken: Limits,
}

impl Charge {
    pub fn new(matched: &MatchedRule, client: &Identity, id: Option<&TransactionalId>) -> Self {
        Self {
            budget: RuleBudget {
                rule: Arc::clone(&matched.rule.name),
                owner: match matched.rule.rate_per {
                    RatePer::Rule => None,
                    RatePer::Principal => Some(Tenant::of(client)),
                    RatePer::Source => Some(Tenant::Source(client.source)),
                },
                flink: id.is_some() && matched.commits_late(),
            },
            transactional: id.is_some(),
            spender: Spender::new(client, id),
        }
    }
}

impl RuleBudget {
    /// The budgets that a start pays into. The cluster's would stop a Flink job with no warning.
    fn keys(&self) -> impl Iterator<Item = BudgetKey> + use<> {
        let cluster = (!self.flink).then_some(BudgetKey::Cluster);
        [BudgetKey::Rule(self.clone())].into_iter().chain(cluster)
    }
}

impl BudgetKey {
    fn is_flinks(&self) -> bool {
        matches!(self, Self::Rule(RuleBudget { flink: true, .. }))
    }

    /// `rule` is `None` for another replica's rule that this replica's policy lacks.
    fn limits(&self, policy: &Policy, rule: Option<&Rule>) -> Limits {
        match (self, rule) {
            (Self::Cluster, _) => {
                Limit::each(&policy.cluster_producer_id_rate, Counted::Cluster).collect()
            }
            (_, Some(rule)) if self.is_flinks() => flink::limit(rule).into_iter().collect(),
            (_, rule) => rule.into_iter().flat_map(Limit::of_rule).collect(),
        }
    }

    fn ticket(&self, lead: u32, serial: u64, transactional: bool) -> Ticket {
        Ticket {
            lead: Reverse(lead),
            serial,
            transactional,
            head_start: flink::HEAD_START * self.is_flinks().into(),
        }
    }
}

impl Budgets {
    pub(super) fn new(capacity: usize, in_group: bool) -> Self {
        Self {
            budgets: HashMap::new(),
            capacity,
            shares: Shares::default(),
            serial: 0,
            unexported: in_group.then(HashMap::new),
            overflows: 0,
        }
    }

    /// How many requests were admitted free because the table had no room for their budget.
    pub fn overflows(&self) -> u64 {
        self.overflows
    }

    /// Reserves the tokens for one new producer id, if they will be usable by `deadline`.
    pub(super) fn reserve(
        &mut self,
        policy: &Policy,
        rule: &Rule,
        charge: Charge,
        now: Moment,
        deadline: Moment,
    ) -> Result<Tokens, Reason> {
        self.serial += 1;
        let (mut reservations, mut must_wait) = (SmallVec::<[_; 2]>::new(), false);
        for key in charge.budget.keys() {
            let limits = key.limits(policy, Some(rule));
            if !(limits.iter()).any(|limit| limit.applies(charge.transactional)) {
                continue;
            }
            let mut ticket = key.ticket(0, self.serial, charge.transactional);
            let Some((budget, notice)) =
                adapted(&mut self.budgets, self.capacity, &key, &limits, now)
            else {
                self.overflows += 1;
                continue;
            };
            // Shares take time to keep, and a lead matters only to a start that would wait.
            let account = shares::are_counted(budget, now)
                .then(|| self.shares.account(&key, &limits, &charge.spender));
            let mut wait = budget.wait_of_new(&ticket, now);
            if let (Some(account), Some(_)) = (&account, &wait) {
                ticket.lead = Reverse(self.shares.lead(account, now));
                wait = budget.wait_of_new(&ticket, now);
            }
            match wait {
                Some(_) if key.is_flinks() && !notice.has_run_out(now) => continue,
                Some((ready_at, reason)) if ready_at > deadline => return Err(reason),
                wait => must_wait |= wait.is_some(),
            }
            reservations.push(Reservation {
                key,
                account,
                ticket,
                taken: Limits::new(),
            });
        }
        for reservation in &mut reservations {
            if let Some((budget, _)) = self.budgets.get_mut(&reservation.key) {
                reservation.taken = budget.reserve(&reservation.ticket, must_wait, now);
            }
            if let Some(account) = &reservation.account {
                self.shares.add(account, 1.0, now);
            }
        }
        Ok(Tokens {
            charge,
            reservations,
        })
    }

    /// Says until when the tokens cannot be used, and why. Gives `None` once they can.
    pub(super) fn wait(&mut self, tokens: &Tokens, now: Moment) -> Option<(Moment, Reason)> {
        let waits = tokens.reservations.iter().filter_map(|reservation| {
            let (budget, _) = self.budgets.get(&reservation.key)?;
            budget.wait_of_reserved(&reservation.ticket, now)
        });
        let wait = waits.max_by_key(|(ready_at, _)| *ready_at);
        if wait.is_none() {
            self.leave_queues(tokens);
        }
        wait
    }

    /// Takes the tokens of a request that got a new producer id. Gives a Flink budget's overdraft,
    /// if that is due to be reported.
    pub(super) fn spend(&mut self, tokens: Tokens, now: Moment) -> Option<Overdraft> {
        self.leave_queues(&tokens);
        let Tokens {
            charge,
            reservations,
        } = tokens;
        let flinks = (charge.budget.flink).then(|| BudgetKey::Rule(charge.budget.clone()));
        if let Some(unexported) = &mut self.unexported
            && unexported.len() < self.capacity
            && !reservations.is_empty()
        {
            let count = unexported.entry(charge).or_default();
            *count = count.saturating_add(1);
        }
        let (budget, notice) = self.budgets.get_mut(&flinks?)?;
        notice.review(budget, now)
    }

    pub(super) fn give_back(&mut self, tokens: Tokens, now: Moment) {
        self.leave_queues(&tokens);
        for reservation in tokens.reservations {
            if let Some((budget, _)) = self.budgets.get_mut(&reservation.key) {
                budget.give_back(&reservation.taken);
            }
            if let Some(account) = &reservation.account {
                self.shares.add(account, -1.0, now);
            }
        }
    }

    /// Removes the budgets whose buckets are all full, because a new budget is the same.
    pub fn evict(&mut self, now: Moment) {
        self.budgets
            .retain(|_, (budget, _)| budget.lacking(now).next().is_some());
        self.budgets.shrink_to(2 * self.budgets.len());
    }

    fn leave_queues(&mut self, tokens: &Tokens) {
        for reservation in &tokens.reservations {
            if let Some((budget, _)) = self.budgets.get_mut(&reservation.key) {
                budget.leave_queue(&reservation.ticket);
            }
        }
    }
}

/// Gives a budget with these limits, or `None` if the table has no room for it. It always has room
/// for the cluster's.
fn adapted<'a>(
    table: &'a mut Table,
    capacity: usize,
    key: &BudgetKey,
    limits: &[Limit],
    now: Moment,
) -> Option<&'a mut (Budget, flink::Notice)> {
    if table.len() >= capacity && *key != BudgetKey::Cluster && !table.contains_key(key) {
        return None;
    }
    let entry = table.entry(key.clone()).or_default();
    entry.0.adapt(limits, now);
    Some(entry)
}
