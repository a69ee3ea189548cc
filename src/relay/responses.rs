//! Matches each response to its request, rewrites it, and slots the proxy's own replies in.

use fencepost_core::base::{Moment, Outcome};
use fencepost_core::wire::response::{self, Content};
use fencepost_core::wire::{Edit, Fault};

use super::lane::Lane;
use super::session::{Owed, Session};

impl Session {
    /// Clears as many of the lane's responses as can be. True if that paid anything owed.
    pub fn read_responses(&mut self, lane: &mut Lane, now: Moment) -> Result<bool, Fault> {
        let owed = self.queue.len();
        while lane.is_between_frames() && !self.response_inquiry.is_asking() {
            match self.next_response(lane, now) {
                Err(Fault::Incomplete) => break,
                result => result?,
            }
        }
        Ok(self.queue.len() < owed)
    }

    fn next_response(&mut self, lane: &mut Lane, now: Moment) -> Result<(), Fault> {
        if let Some(Owed::Reply(reply)) = self.queue.front() {
            lane.insert(reply);
            self.queue.pop_front();
            return Ok(());
        }
        if self.login.is_bare() {
            return self.pass_bare_answer(lane, now);
        }
        let head = response::head(lane.undecided())?;
        // Without its request there is no telling whether a response holds an address.
        let call = match self.queue.front() {
            Some(Owed::Response(sent)) if sent.correlation == head.correlation => sent.call,
            _ => return Err(Fault::Malformed("a response answers no request in turn")),
        };
        let content = call.map(|call| (call.api, response::content(lane.undecided(), call)));
        let mut content = match content {
            Some((api, Err(Fault::Incomplete))) => {
                // Behind unwritten output the broker is not read, and the memory would lie idle.
                let (context, source_registration) = (&self.context, &self.source_registration);
                if !lane.has_output()
                    && self
                        .memory
                        .claim_whole(context, source_registration, api, head.len, now)?
                {
                    lane.await_whole(head.len);
                }
                return Err(Fault::Incomplete);
            }
            Some((_, content)) => content?,
            None => Content::default(),
        };
        if content.is_fencing() && !self.look_after_survivor(&mut content, now) {
            return Err(Fault::Incomplete);
        }
        let Content {
            outcome,
            complaint,
            throttle,
            answer,
            endpoints,
            mut edits,
            ..
        } = content;
        self.memory.passed(now);
        let Some(Owed::Response(sent)) = self.queue.pop_front() else {
            return Ok(());
        };
        self.note_response((lane.undecided(), head.len), &sent, complaint, now);
        edits.extend(endpoints.rewrite(head.len, |node, own| {
            self.context.ports.advertise(node, own)
        }));
        let len = Edit::resized(head.len, &edits);
        if !edits.is_empty() {
            lane.edit(edits);
        }
        lane.pass(len);
        self.settle(sent, outcome.unwrap_or(Outcome::Failed), throttle, now);
        if let Some(answer) = answer {
            self.note_answer(answer, now);
        }
        Ok(())
    }
}
