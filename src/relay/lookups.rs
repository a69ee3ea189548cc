//! Refuses an id at its FindCoordinator, the one response that has room for a reason.
//!
//! Clients repeat that lookup in mid-transaction, and Flink's recovery needs it. So it is refused
//! only for an id that the cluster has never seen. Any doubt leaves it to InitProducerId.

use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::hygiene::{Library, Word};
use fencepost_core::wire::request::{Head, Lookup};
use fencepost_core::wire::{code, reply};

use super::inquiry::Inquiry;
use super::requests::Fate;
use super::session::{Interest, Session};

/// Whether a library shows the message of a failed lookup, and fails at once. The others retry, or
/// give an error that says less than that of a refused InitProducerId.
pub(super) fn shows_reasons(software: &str, version: &str) -> bool {
    match Library::named(software) {
        Library::Java => true,
        Library::Librdkafka => librdkafka_version(version) >= Some([1, 5, 2]),
        _ => false,
    }
}

/// A binding gives its own version first, as in `2.3.0-rdkafka-2.3.0`.
fn librdkafka_version(version: &str) -> Option<[u32; 3]> {
    let own = version.rsplit("rdkafka-").next()?;
    let mut numbers = own.split(['.', '-']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

impl Session {
    pub fn look_up(
        &mut self,
        head: &Head<'_>,
        lookup: &Lookup<'_>,
        left: bool,
        now: Moment,
    ) -> Fate {
        let word = self.inquiry.take();
        let caller = self.caller(head.client_id, now);
        caller.looked_up(now);
        let (ledger, decisions) = (&self.context.ledger, &self.context.decisions);
        let id = (self.shows_reasons && !left).then(|| TransactionalId::from_bytes(lookup.id));
        let foreseen = id.and_then(|id| Some((ledger.foresee_refusal(&caller, &id, now)?, id)));
        let Some((application, id)) = foreseen else {
            return Fate::Pass(Interest::Lookup(caller.errand(false, now)));
        };
        match word {
            Word::Said(description) if description.producer.is_none() => {
                let grounds = decisions.objected(&application);
                decisions.start_ended(&application, None, now);
                let sentence = grounds.map(|grounds| grounds.sentence(application.rule()));
                let (code, sentence) = (
                    code::CLUSTER_AUTHORIZATION_FAILED,
                    sentence.unwrap_or_default(),
                );
                return Fate::Answer(reply::lookup_error(
                    lookup,
                    head.correlation,
                    code,
                    &sentence,
                ));
            }
            Word::Said(_) => ledger.learn_id(&id, now),
            Word::Unavailable => {}
            Word::NotAsked => {
                self.inquiry = Inquiry::about(&id, &self.context.id_lookup);
                return Fate::Hold;
            }
        }
        Fate::Pass(Interest::Lookup(caller.errand(false, now)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn librdkafka_shows_reasons_from_1_5_2_whatever_its_bindings_version() {
        for (software, version, shows) in [
            ("librdkafka", "1.5.0", false),
            ("librdkafka", "1.5.2", true),
            ("librdkafka", "1.10.0-RC1", true),
            ("librdkafka", "", false),
            ("confluent-kafka-python", "1.6.0-rdkafka-1.5.0", false),
            ("confluent-kafka-python", "1.5.0-rdkafka-2.3.0", true),
            ("kgo", "2.0.0", false),
        ] {
            assert_eq!(shows_reasons(software, version), shows, "{version}");
        }
    }
}
