//! Replaces a broker's fencing error, for a producer whose transaction fencepost has aborted.

use fencepost_core::base::{Moment, Remedy, TxnOperation};
use fencepost_core::wire::response::Content;

use super::inquiry::Inquiry;
use super::session::{Interest, Owed, Session};

impl Session {
    /// Handles the next response, which has a fencing error. False if it must wait for the coordinator's word.
    #[cold]
    pub fn look_after_survivor(&mut self, content: &mut Content, now: Moment) -> bool {
        let (Some(Owed::Response(sent)), Some(caller)) = (self.queue.front(), &self.caller) else {
            return true;
        };
        let (id, producer, step) = match (&sent.interest, &self.last_id) {
            (Interest::Work(effort), _) => (&effort.id, effort.producer, effort.step),
            (Interest::Write(write), Some(id)) => (id, write.producer, TxnOperation::Write),
            _ => return true,
        };
        let ledger = &self.context.ledger;
        if content.shows_expiry() {
            ledger.note_expiry(id, producer);
        }
        let word = self.response_inquiry.take();
        let remedy = match ledger.loss(caller, id, producer, now) {
            Some(loss) => ledger.remedy((caller, id, producer), &loss, &word, now),
            None => Some(Remedy::None),
        };
        match (remedy, sent.call) {
            (Some(remedy), Some(call)) => content.replace_fencings(remedy, call, step),
            _ => self.response_inquiry = Inquiry::about(id, &self.context.id_lookup),
        }
        !self.response_inquiry.is_asking()
    }
}
