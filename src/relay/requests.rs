//! Decides on each request from its head: pass it, hold it, or answer it.

use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::hygiene::{Application, Reason, Start, StartKind, Verdict, Word};
use fencepost_core::policy::Mode;
use fencepost_core::wire::request::{self, Body, Head, Init, Work};
use fencepost_core::wire::sasl::Mechanism;
use fencepost_core::wire::{Api, Edit, Fault, code, reply};
use tracing::trace;

use super::inquiry::Inquiry;
use super::lane::Lane;
use super::lookups::shows_reasons;
use super::memory_use::FREE_IN_FLIGHT;
use super::session::{Held, Interest, Owed, Sent, Session, Standing};

pub(super) enum Fate {
    Pass(Interest),
    /// An admitted start, with a lower timeout.
    Clamp(Interest, Edit),
    Hold,
    Answer(Vec<u8>),
    Drop,
}

impl Session {
    /// Whether the next request must wait for a response.
    pub fn is_paused(&self) -> bool {
        self.queue.len() >= self.max_in_flight || self.login.awaits_broker()
    }

    /// Whether the next request waits for anything but the rest of its head.
    pub fn is_blocked(&self) -> bool {
        self.held.is_some() || self.inquiry.is_asking() || self.is_paused()
    }

    /// Decides on as many of the lane's requests as can be. Once the client has `left`, nothing is
    /// held, so that what it sent behind a held request still reaches the broker.
    pub fn read_requests(&mut self, lane: &mut Lane, left: bool, now: Moment) -> Result<(), Fault> {
        self.max_in_flight = self.context.limits.max_requests_in_flight;
        if self.context.quotas.buffers.is_spent() {
            self.max_in_flight = self.max_in_flight.min(FREE_IN_FLIGHT);
        }
        let mut head_since = self.memory.head_since.take();
        let held = self.held.as_ref().is_some_and(|it| now < it.until);
        if (held || self.inquiry.is_asking()) && !left {
            return Ok(());
        }
        while !lane.undecided().is_empty() && !self.is_paused() {
            match self.next_request(lane, left, now) {
                Err(Fault::Incomplete) => {
                    // Behind a slow broker the client is not read, and so is not to blame.
                    let is_read = !left && !lane.has_output();
                    self.memory.head_since = is_read.then(|| head_since.unwrap_or(now));
                    break;
                }
                result => result?,
            }
            head_since = None;
            if self.held.is_some() || self.inquiry.is_asking() {
                break;
            }
        }
        Ok(())
    }

    fn next_request(&mut self, lane: &mut Lane, left: bool, now: Moment) -> Result<(), Fault> {
        if self.login.pass_bare_token(lane)? {
            return Ok(());
        }
        let head = request::head(lane.undecided(), self.context.limits.max_request_bytes)?;
        trace!(event = "request", peer = %self.peer, call = ?head.call, bytes = head.len);
        let (len, correlation, call) = (head.len, head.correlation, head.call);
        let expects_response = head.expects_response;
        let interest = match self.fate(&head, left, now) {
            Fate::Hold => return Ok(()),
            Fate::Drop => {
                lane.remove(len);
                return Ok(());
            }
            Fate::Answer(reply) => {
                self.queue.push_back(Owed::Reply(reply));
                lane.remove(len);
                return Ok(());
            }
            Fate::Clamp(interest, edit) => {
                lane.edit(vec![edit]);
                interest
            }
            Fate::Pass(interest) => interest,
        };
        if let Some(call) = call {
            self.note_request(lane.undecided(), call, &interest, now);
        }
        if expects_response {
            self.queue.push_back(Owed::Response(Sent {
                correlation,
                call,
                at: now,
                interest,
            }));
        }
        lane.pass(len);
        Ok(())
    }

    fn fate(&mut self, head: &Head<'_>, left: bool, now: Moment) -> Fate {
        if self.standing == Standing::Borrowed && !self.may_borrow_with(head) {
            self.leave(now);
            return Fate::Drop;
        }
        if self.standing == Standing::Leaving && head.expects_response {
            return Fate::Drop;
        }
        if !matches!(head.body, Body::Token(_)) {
            self.login.note_request();
        }
        self.wrote_unacknowledged |= !head.expects_response;
        match &head.body {
            Body::Other => {
                self.worked();
                return Fate::Pass(Interest::None);
            }
            Body::Telemetry => return Fate::Pass(Interest::None),
            Body::Greeting { software, version } => {
                let short = |text| String::from_utf8_lossy(<[u8]>::get(text, ..64).unwrap_or(text));
                let (software, version) = (short(software), short(version));
                self.caller(head.client_id, now)
                    .greeted(&software, &version);
                self.shows_reasons = shows_reasons(&software, &version);
            }
            Body::FutureGreeting => {
                return Fate::Answer(reply::unsupported_api_versions(head.correlation));
            }
            Body::Handshake {
                mechanism,
                bare_tokens,
            } => self.login.handshake(*mechanism, *bare_tokens),
            Body::Token(token) => self.login.offer(*token),
            // In mid-login a broker answers anything, with an error.
            _ if self.has_yet_to_log_in() && self.login.is_under_way() => {
                return Fate::Pass(Interest::None);
            }
            _ if self.has_yet_to_log_in() => return Fate::Pass(Interest::Answered),
            Body::Lookup => {}
            Body::CoordinatorLookup(lookup) => return self.look_up(head, lookup, left, now),
            Body::Work(work) => return Fate::Pass(self.follow(head, work, now)),
            Body::Init(init) => return self.admit(head, init, left, now),
        }
        let is_metadata = head.call.is_some_and(|call| call.api == Api::Metadata);
        let errand = self.caller(head.client_id, now).errand(is_metadata, now);
        Fate::Pass(Interest::Lookup(errand))
    }

    /// A client that skips ApiVersions, as KafkaJS does, takes a close in mid-login for a wrong password.
    /// Such clients go back to the bootstrap address by themselves.
    fn may_borrow_with(&self, head: &Head<'_>) -> bool {
        match head.body {
            Body::Greeting { .. } | Body::FutureGreeting => true,
            // The last bare GSSAPI token gets no answer that could be kept back.
            Body::Handshake {
                mechanism,
                bare_tokens,
            } => self.caller.is_some() && !(bare_tokens && mechanism == Mechanism::Opaque),
            Body::Token(_) => true,
            _ => false,
        }
    }

    fn follow(&mut self, head: &Head<'_>, work: &Work<'_>, now: Moment) -> Interest {
        match (self.node, head.call.map(|call| call.api)) {
            (Some(node), Some(Api::Produce)) => _ = self.link.records_to.set(node),
            (Some(node), Some(Api::TxnOffsetCommit)) => _ = self.link.offsets_to.set(node),
            _ => {}
        }
        if let Some(writer) = &self.writer
            && head.call.is_some_and(|call| call.api == Api::Produce)
            && let Some(write) = writer.write(work.transactional_id, work.producer, now)
        {
            return Interest::Write(write);
        }
        let caller = self.caller(head.client_id, now);
        caller.worked();
        let bytes = work.transactional_id;
        self.last_id.take_if(|id| id.as_str().as_bytes() != bytes);
        let id = self
            .last_id
            .get_or_insert_with(|| TransactionalId::from_bytes(bytes));
        let ledger = &self.context.ledger;
        let effort = ledger.begin_work(&caller, id.clone(), work.producer, work.step, now);
        Interest::Work(effort)
    }

    fn admit(&mut self, head: &Head<'_>, init: &Init<'_>, left: bool, now: Moment) -> Fate {
        let was_asked_about = !matches!(self.inquiry, Inquiry::None);
        let (mut application, share) = match self.held.take() {
            Some(held) => (held.application, Some(held.share)),
            None => match self.apply(head, init, left, now) {
                Some(application) => (application, None),
                None => return Fate::Hold,
            },
        };
        let was_held = share.is_some();
        let (ledger, decisions) = (&self.context.ledger, &self.context.decisions);
        // A held request dies with its connection: granted now, it could fence for nothing.
        let verdict =
            (!(was_held || was_asked_about) || !left).then(|| ledger.judge(&mut application, now));
        let code = match verdict {
            Some(Verdict::Admit { despite }) => {
                if despite.is_some() {
                    decisions.objected(&application);
                }
                decisions.clamped(&application);
                return match application.lowered_timeout() {
                    Some(timeout) => {
                        Fate::Clamp(Interest::Start(application), init.with_timeout(timeout))
                    }
                    None => Fate::Pass(Interest::Start(application)),
                };
            }
            Some(Verdict::Hold { until, .. }) => {
                if !was_held {
                    decisions.objected(&application);
                }
                let quota = &self.context.quotas.held_requests;
                match share.or_else(|| quota.take(1)) {
                    _ if left => {}
                    Some(share) => {
                        self.held = Some(Held {
                            application,
                            until,
                            share,
                        });
                        return Fate::Hold;
                    }
                    None => {
                        let consequence = "a delayed producer is told to retry, and not held first";
                        self.context.events.limit_reached(
                            "max_held_requests",
                            quota.limit,
                            consequence,
                        );
                    }
                }
                code::COORDINATOR_LOAD_IN_PROGRESS
            }
            Some(Verdict::Retry) | None => code::COORDINATOR_LOAD_IN_PROGRESS,
            Some(Verdict::Refuse(reason)) => {
                decisions.objected(&application);
                match reason {
                    Reason::Timeout { .. } => code::INVALID_TRANSACTION_TIMEOUT,
                    // These are the broker's own answers when no transaction is open.
                    Reason::Zombie if init.version >= 4 => code::PRODUCER_FENCED,
                    Reason::Zombie => code::INVALID_PRODUCER_EPOCH,
                    _ => code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                }
            }
        };
        self.withdraw(*application, now);
        Fate::Answer(reply::init_error(init.version, head.correlation, code))
    }

    /// `None` while the id's coordinator is asked about it. Observe mode holds nothing up for that.
    fn apply(
        &mut self,
        head: &Head<'_>,
        init: &Init<'_>,
        left: bool,
        now: Moment,
    ) -> Option<Box<Application>> {
        let (caller, word) = (self.caller(head.client_id, now), self.inquiry.take());
        caller.worked();
        let (ledger, id) = (
            &self.context.ledger,
            init.transactional_id.map(TransactionalId::from_bytes),
        );
        if let (Some(id), Word::Said(description)) = (&id, &word)
            && description.producer.is_some()
        {
            ledger.learn_id(id, now);
        }
        let kind_by = |word: &Word| ledger.start_kind(id.as_ref(), init.current, word);
        let kind = kind_by(&word);
        let start = Start {
            id: id.clone(),
            timeout: init.timeout,
            kind: (kind.or_else(|| kind_by(&Word::Unavailable))).unwrap_or(StartKind::Fresh),
        };
        let application = ledger.apply(&caller, start, now);
        if let (Some(id), Word::NotAsked, Mode::Enforce) = (&id, word, application.mode())
            && (kind.is_none() || application.hinges_on_a_new_id())
            && !left
        {
            self.inquiry = Inquiry::about(id, &self.context.id_lookup);
            return None;
        }
        Some(Box::new(application))
    }
}
