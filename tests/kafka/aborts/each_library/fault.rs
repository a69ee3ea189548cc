//! What can befall a producer in mid-transaction, and what must come of it.

use std::time::{Duration, SystemTime};

use testbed::{Client, Library};

use super::results::Outcome;
use super::scenario::{BEAT, DISCONNECTED, NO_WRITES, SILENT, Scenario, TIMEOUT};

/// How long after its threshold a trigger may take to move a consumer.
const MARGIN: Duration = Duration::from_secs(1);
/// How often a broker looks for transactions past their timeout.
const BROKER_SWEEP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Fault {
    Kill,
    Freeze,
    DroppedPackets,
    CleanExit,
}

/// What ends the transaction.
#[derive(Clone, Copy, Debug)]
pub enum Remedy {
    Disconnected,
    Silent,
    NoWrites,
    /// The library aborts it as it closes.
    Close,
    BrokerTimeout,
}

impl Remedy {
    pub fn for_silence(library: Library) -> Self {
        match library {
            Library::KafkaJs => Self::NoWrites,
            _ => Self::Silent,
        }
    }

    pub fn for_an_exit(library: Library, otherwise: Self) -> Self {
        match library {
            Library::Java | Library::Librdkafka => Self::Close,
            _ => otherwise,
        }
    }

    fn trigger(self) -> Option<String> {
        match self {
            Self::Disconnected => Some("disconnected".into()),
            Self::Silent => Some("silent".into()),
            Self::NoWrites => Some("no_writes".into()),
            Self::Close | Self::BrokerTimeout => None,
        }
    }
}

impl Scenario {
    /// The consumer must move in time, by this remedy, and never read any of the transaction.
    pub fn suffer(&mut self, producer: Client, fault: Fault, remedy: Remedy) -> Outcome {
        let struck = SystemTime::now();
        let survivor = self.strike(producer, fault);

        self.assert_reads(&["behind"]);
        let moved = SystemTime::now();

        if remedy.trigger().is_some() {
            assert_eq!(self.proxy().event("abort")["outcome"], "aborted");
        }
        let (aborts, spared) = (self.reasons("abort"), self.reasons("spared"));
        assert_eq!(aborts, remedy.trigger().as_slice(), "spared: {spared:?}");
        self.assert_in_time(fault, remedy, struck, moved);
        let errors = survivor.map(|producer| self.revive(producer, fault));
        self.assert_reads_no_more();
        Outcome {
            trigger: remedy.trigger(),
            spared,
            seconds: moved.duration_since(struck).unwrap().as_secs_f64(),
            errors,
        }
    }

    /// Gives the producer back if it lives on.
    fn strike(&self, producer: Client, fault: Fault) -> Option<Client> {
        match fault {
            Fault::Kill => producer.kill(),
            Fault::CleanExit => producer.exit().unwrap(),
            Fault::Freeze => {
                producer.signal("STOP");
                return Some(producer);
            }
            Fault::DroppedPackets => {
                self.network().cut(&self.name);
                return Some(producer);
            }
        }
        None
    }

    fn assert_in_time(&self, fault: Fault, remedy: Remedy, struck: SystemTime, moved: SystemTime) {
        let heard = || self.arrivals("").pop().unwrap();
        // A neighbour goes on speaking, so then the producer's last beat is known only roughly.
        let has_neighbour = || heard() > struck + BEAT;
        let (began, ended) = (self.last_write.start, self.last_write.end);
        let (earliest, latest) = match remedy {
            Remedy::Disconnected => (struck + DISCONNECTED, struck + DISCONNECTED),
            Remedy::Silent if has_neighbour() => (struck + SILENT - BEAT * 2, struck + SILENT),
            Remedy::Silent => (heard() + SILENT, heard() + SILENT),
            // It counts from the proxy's first look at the leaders, which follows the neighbour's next beat.
            Remedy::NoWrites if matches!(fault, Fault::Kill) => {
                (struck + NO_WRITES, struck + NO_WRITES + BEAT)
            }
            Remedy::NoWrites => (began + NO_WRITES, ended + NO_WRITES),
            Remedy::Close => (struck, struck),
            Remedy::BrokerTimeout => (began + TIMEOUT, ended + TIMEOUT + BROKER_SWEEP),
        };
        let since_the_fault = |time: SystemTime| time.duration_since(struck).unwrap();
        let [from, to, waited] = [earliest, latest + MARGIN, moved].map(since_the_fault);
        assert!(
            from < waited && waited < to,
            "{waited:?}, not {from:?} to {to:?}"
        );
    }

    /// The producer goes on as if nothing had happened, and must learn that something has.
    fn revive(&self, mut producer: Client, fault: Fault) -> [Option<String>; 2] {
        match fault {
            Fault::DroppedPackets => self.network().mend(&self.name),
            _ => producer.signal("CONT"),
        }
        let errors = [producer.send(&self.name, 0, "late"), producer.commit()].map(Result::err);
        assert_ne!(errors, [None, None]);
        errors
    }
}
