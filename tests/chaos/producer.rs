//! A transactional application: a writer, an idler or a copier. It also strikes its own process
//! when told to, since only it knows where in a transaction that is.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use testbed::{Dice, LossyNetwork};

use crate::cast::{Role, TOPIC};
use crate::history::{COPY_OF, End, Event, History, Millis, Outcome, Seen, Span, Transaction, now};
use crate::schedule::{Blow, Fault, HEARTBEAT, LONGEST_IDLE, Moment, SILENT};
use crate::session::Session;
use crate::workload::Post;

const ABORTS_PERCENT: u64 = 10;
/// A transaction that follows another at once is told to retry, which only costs the brokers time.
const BETWEEN: Duration = Duration::from_millis(50);
/// A producer first pushes telemetry within one and a half intervals, and the other replicas then hear of it.
const FIRST_PUSH: Millis = HEARTBEAT * 3 / 2 + 2_000;

pub struct Producer {
    pub session: Session,
    pub post: Arc<Post>,
    pub history: Arc<History>,
    pub network: Arc<LossyNetwork>,
    pub dice: Dice,
    /// When this instance started, or was last healed.
    pub undisturbed_since: Millis,
    /// This instance has ended a transaction, and so has shown that it commits for itself.
    pub has_ended_one: bool,
    /// A late EndTxn has arrived in this transaction. It is most likely a commit, which only an abort shows.
    pub must_abort: bool,
}

impl Producer {
    /// It leaves no transaction open, since a new instance ends whatever the last one left.
    pub fn work(mut self) {
        let mut number = 0;
        while self.start() {
            let mut inputs = Vec::new();
            loop {
                if self.post.is_dismissed() {
                    return;
                }
                match self.take_inputs(&mut inputs) {
                    Ok(true) => number += 1,
                    Ok(false) => continue,
                    Err(_) => break,
                }
                let (outcome, can_go_on) = self.transact(number, &inputs);
                if outcome == Outcome::Committed {
                    inputs.drain(..).for_each(|it| self.post.pass(&it));
                }
                if !can_go_on {
                    break;
                }
                sleep(BETWEEN);
            }
        }
    }

    /// False if the run has been given up.
    fn start(&mut self) -> bool {
        let (from, name) = (now(), self.session.member.name);
        while let Err(error) = self.start_clients() {
            eprintln!("chaos: {name} could not start: {error}");
            if self.post.is_dismissed() {
                return false;
            }
            sleep(Duration::from_millis(500));
        }
        let (producer, span) = (name.into(), Span::since(from));
        self.history.add(&Event::Start { producer, span });
        (self.undisturbed_since, self.has_ended_one) = (now(), false);
        self.post.report_for_work();
        true
    }

    /// The producer comes first, so that the group's offset is settled before it is read.
    fn start_clients(&mut self) -> Result<(), String> {
        self.session.start_producer()?;
        let Role::Copier(partition) = self.session.member.role else {
            return Ok(());
        };
        self.session.start_consumer([(partition, -1)])
    }

    /// Whether there is work. The inputs of an aborted transaction are used again.
    fn take_inputs(&mut self, inputs: &mut Vec<Seen>) -> Result<bool, String> {
        if !matches!(self.session.member.role, Role::Copier(_)) {
            return Ok(true);
        }
        if inputs.is_empty() {
            *inputs = self.session.poll(100, 50)?;
        }
        Ok(!inputs.is_empty())
    }

    /// Also gives whether this instance can be used again.
    fn transact(&mut self, number: u64, inputs: &[Seen]) -> (Outcome, bool) {
        let mut transaction = Transaction {
            producer: self.session.member.name.into(),
            number,
            span: Span::since(now()),
            values: Vec::new(),
            asked: None,
            outcome: Outcome::Aborted,
            error: None,
        };
        transaction.error = self.fill(&mut transaction, inputs).err();
        let mut can_go_on = false;
        if self.session.is_running() {
            let aborts = std::mem::take(&mut self.must_abort) || self.dice.percent(ABORTS_PERCENT);
            let commits = transaction.error.is_none() && !aborts;
            let (end, command) = if commits {
                (End::Commit, "commit")
            } else {
                (End::Abort, "abort")
            };
            transaction.asked = Some((end, now()));
            let ended = self.call(Moment::Ending, &[command]);
            can_go_on = ended.is_ok();
            self.has_ended_one = true;
            if commits {
                transaction.outcome = if can_go_on {
                    Outcome::Committed
                } else {
                    Outcome::Unknown
                };
            }
            transaction.error = transaction.error.or(ended.err());
        }
        transaction.span.to = now();
        let outcome = transaction.outcome;
        self.history.add(&Event::Transaction(transaction));
        self.post.count_transaction();
        (outcome, can_go_on)
    }

    fn fill(&mut self, transaction: &mut Transaction, inputs: &[Seen]) -> Result<(), String> {
        let role = self.session.member.role;
        self.session.call(&["begin"])?;
        let copies = inputs.iter().map(|it| format!("{COPY_OF}{}", it.value));
        let endings = match role {
            Role::Copier(_) => copies.collect(),
            _ => vec![String::new(); 2],
        };
        self.write(transaction, &endings)?;
        if role == Role::Idler {
            let until = now() + self.dice.within(SILENT + 500..LONGEST_IDLE);
            while now() < until && !self.post.has_order() && !self.post.is_dismissed() {
                sleep(Duration::from_millis(20));
            }
        }
        self.must_abort = self.post.release_late_end();
        let was_struck = self.suffer(Moment::Open);
        if !self.session.is_running() {
            return Err("killed".into());
        }
        // An abort that failed to fence the producer would let this second part commit alone.
        let goes_on = self.dice.percent(if was_struck || role == Role::Idler {
            70
        } else {
            10
        });
        match inputs.last() {
            Some(Seen {
                partition, offset, ..
            }) => {
                let (partition, next) = (partition.to_string(), (offset + 1).to_string());
                self.session
                    .call(&["offsets", TOPIC, &partition, &next])
                    .map(drop)
            }
            None if goes_on => self.write(transaction, &[String::new()]),
            None => Ok(()),
        }
    }

    /// One record for each ending, dealt between two partitions. It waits for them all, because the
    /// Java client can send an EndTxn ahead of an unsent record.
    fn write(&mut self, transaction: &mut Transaction, endings: &[String]) -> Result<(), String> {
        let partitions: Vec<_> = self.session.member.role.partitions().collect();
        let first = self.dice.within(0..partitions.len() as u64) as usize;
        let Transaction {
            producer,
            number,
            values,
            ..
        } = transaction;
        let mut records = Vec::new();
        for ending in endings {
            let partition = partitions[(first + values.len() % 2) % partitions.len()];
            let value = format!("{producer}.{number}.{}{ending}", values.len());
            records.push(format!("{TOPIC}\t{partition}\t{value}"));
            values.push(value);
        }
        self.call(Moment::Writing, &["write", &records.join("\t")])
    }

    fn call(&mut self, moment: Moment, words: &[&str]) -> Result<(), String> {
        self.session.tell(words);
        self.suffer(moment);
        self.session.reply(words[0]).map(drop)
    }

    /// Carries out the order for this moment, if there is one.
    fn suffer(&mut self, moment: Moment) -> bool {
        let has_proof = self.has_ended_one && now() > self.undisturbed_since + FIRST_PUSH;
        let Some(order) = self.post.take_order(moment, has_proof) else {
            return false;
        };
        let _ = order.reports.send(());
        let _ = order.cues.recv();
        // So that the request is now unsent, now in flight, and now answered.
        sleep(Duration::from_millis(self.dice.within(0..10)));
        let (from, name) = (now(), self.session.member.name);
        match order.strike.blow {
            Blow::Kill => self.session.kill(),
            Blow::Pause => self.session.signal("STOP"),
            Blow::Cut => self.network.cut(name),
            Blow::Reset => self.network.reset(name),
        }
        let _ = order.cues.recv();
        match order.strike.blow {
            Blow::Kill => {}
            Blow::Pause => self.session.signal("CONT"),
            Blow::Cut | Blow::Reset => self.network.mend(name),
        }
        self.undisturbed_since = now();
        self.history.add(&Event::Fault {
            fault: Fault::Producer(order.strike),
            span: Span::since(from),
        });
        let _ = order.reports.send(());
        true
    }
}
