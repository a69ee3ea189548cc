//! Whether an abort by hand would lose data. The id is judged as under a rule that names it.

use fencepost_core::base::{Producer, TransactionalId};
use fencepost_core::hygiene::{Committer, shape};
use fencepost_core::policy::Policy;

use super::say;
use crate::admin::model::{Holder, Why};
use crate::cli::on_call::Remote;

/// What the cluster shows of the transaction that is to be aborted.
pub(super) struct Target<'a> {
    pub id: &'a TransactionalId,
    pub producer: Producer,
    pub has_offsets: bool,
}

/// The cluster does not record a producer's library or its past, so a running proxy is asked for them.
pub(super) struct Sources {
    pub policy: Option<Policy>,
    pub proxy: Remote,
}

impl Sources {
    /// Why the target may be that of an engine that commits late, if it may.
    pub fn sign_of_late_commit(&self, target: Option<Target<'_>>) -> Option<String> {
        let Some(target) = target else {
            self.warn_of_rules_without_ids();
            return None;
        };
        let id = target.id;
        if let Some(rule) = self.policy.as_ref().and_then(|it| it.flink_rule_for(id)) {
            return Some(format!("the `flink` rule {:?} names this id", rule.name));
        }
        let unknown = match self.holder(&target) {
            Ok(holder) => {
                let sign = "the proxy has seen its producer look or behave like Flink, or match a \
                    `flink` rule";
                return (holder.committer == Committer::MaybeLate).then(|| sign.to_owned());
            }
            Err(why) => why,
        };
        let has_proof = target.has_offsets && !shape::always_commits_late(id.as_str());
        if !has_proof && Committer::by_id(id) == Committer::MaybeLate {
            return Some(format!(
                "its producer cannot be told from an engine that commits late, as Flink does: the id \
                has that form, and {unknown}"
            ));
        }
        self.warn_of_rules_without_ids();
        None
    }

    /// Fails with the reason why the proxy cannot speak for this producer.
    fn holder(&self, target: &Target<'_>) -> Result<Holder, String> {
        let asked = self.proxy.get("why", &[("id", Some(target.id.as_str()))]);
        let why: Why =
            asked.map_err(|cause| format!("no proxy could be asked about it [{cause}]"))?;
        let Producer { id, epoch } = target.producer;
        let holder = (why.holder).filter(|it| (it.producer_id, it.epoch) == (id.0, epoch.0));
        holder.ok_or_else(|| "the proxy at --admin has not seen this producer".to_owned())
    }

    fn warn_of_rules_without_ids(&self) {
        for rule in self.policy.iter().flat_map(Policy::flink_rules_for_any_id) {
            say(format!(
                "The `flink` rule {:?} goes by who the producer is, which the cluster does not \
                record. If this is one of its jobs, an abort loses data.",
                rule.name
            ));
        }
    }
}
