//! Works out whether `fencepost abort` would lose data. The id is evaluated as if a rule named it.

use fencepost_core::base::{Producer, TransactionalId};
use fencepost_core::ids::Committer;
use fencepost_core::policy::Policy;

use super::print_line;
use crate::admin::model::{Holder, Why};
use crate::cli::on_call::AdminClient;

/// What the cluster shows of the transaction that is to be aborted.
pub(super) struct Target<'a> {
    pub id: &'a TransactionalId,
    pub producer: Producer,
    pub has_offsets: bool,
}

/// Where to learn about the producer. The cluster records neither its library nor its past, so a
/// running proxy is asked.
pub(super) struct Sources {
    pub policy: Option<Policy>,
    pub proxy: AdminClient,
}

impl Sources {
    /// Returns why the transaction may belong to an engine that commits after a restart, as Flink
    /// does, or `None` if nothing suggests that.
    pub fn sign_of_late_commit(&self, target: Option<Target<'_>>) -> Option<String> {
        let Some(target) = target else {
            self.warn_of_rules_without_ids();
            return None;
        };
        let id = target.id;
        if let Some(rule) = self
            .policy
            .as_ref()
            .and_then(|policy| policy.flink_rule_for(id))
        {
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
        if Committer::by_transaction(id, target.has_offsets) == Committer::MaybeLate {
            return Some(format!(
                "its producer cannot be told from an engine that commits late, as Flink does: the id \
                has that form, and {unknown}"
            ));
        }
        self.warn_of_rules_without_ids();
        None
    }

    /// Asks the proxy about this producer. The error says why the proxy does not know it.
    fn holder(&self, target: &Target<'_>) -> Result<Holder, String> {
        let asked = self.proxy.get("why", &[("id", Some(target.id.as_str()))]);
        let why: Why =
            asked.map_err(|cause| format!("no proxy could be asked about it [{cause}]"))?;
        let Producer { id, epoch } = target.producer;
        let holder = why
            .holder
            .filter(|holder| (holder.producer_id, holder.epoch) == (id.0, epoch.0));
        holder.ok_or_else(|| "the proxy at --admin has not seen this producer".to_owned())
    }

    fn warn_of_rules_without_ids(&self) {
        for rule in self.policy.iter().flat_map(Policy::flink_rules_for_any_id) {
            print_line(format!(
                "The `flink` rule {:?} goes by who the producer is, which the cluster does not \
                record. If this is one of its jobs, an abort loses data.",
                rule.name
            ));
        }
    }
}
