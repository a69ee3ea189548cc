//! A run's files in memory, and the ways to look things up in them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::Value;

use crate::history::{
    Event, HISTORY, LOG, Millis, Seen, Setup, Span, Transaction, load, millis, read, replica_log,
};
use crate::schedule::{Blow, Fault, REPLICAS};
use crate::topic::{Entry, Stored, stored};

#[derive(Clone)]
pub struct Evidence {
    pub setup: Setup,
    /// Each producer's are in order.
    pub transactions: Vec<Transaction>,
    pub starts: Vec<(String, Span)>,
    pub reads: BTreeMap<String, Vec<Seen>>,
    pub faults: Vec<(Fault, Span)>,
    pub stalls: Vec<Span>,
    pub log: Vec<Entry>,
    /// The lines of every replica's log.
    pub said: Vec<Value>,
}

impl Evidence {
    pub fn load(folder: &Path) -> Self {
        let mut events = load(&folder.join(HISTORY)).into_iter();
        let Some(Event::Setup(setup)) = events.next() else {
            panic!("the history in {} has no setup", folder.display());
        };
        let mut evidence = Self {
            setup,
            transactions: Vec::new(),
            starts: Vec::new(),
            reads: BTreeMap::new(),
            faults: Vec::new(),
            stalls: Vec::new(),
            log: load(&folder.join(LOG)),
            said: Vec::new(),
        };
        for event in events {
            match event {
                Event::Setup(_) => panic!("the history in {} has two setups", folder.display()),
                Event::Start { producer, span } => evidence.starts.push((producer, span)),
                Event::Transaction(transaction) => evidence.transactions.push(transaction),
                Event::Read { reader, records } => {
                    evidence.reads.entry(reader).or_default().extend(records)
                }
                Event::Fault { fault, span } => evidence.faults.push((fault, span)),
                Event::Stall { span } => evidence.stalls.push(span),
            }
        }
        for replica in (0..REPLICAS).filter(|_| setup.proxied) {
            let text = read(&folder.join(replica_log(replica)));
            // A replica that is killed can leave half a line.
            evidence
                .said
                .extend(text.lines().filter_map(|it| it.parse().ok()));
        }
        evidence
    }

    pub fn events(&self, event: &str) -> impl Iterator<Item = &Value> {
        self.said.iter().filter(move |it| it["event"] == event)
    }

    /// When the harness kept this producer from being heard.
    pub fn blows(&self, producer: &str) -> impl Iterator<Item = (Blow, Span)> {
        self.faults
            .iter()
            .filter_map(move |(fault, span)| match fault {
                Fault::Producer(strike) if strike.name == producer => Some((strike.blow, *span)),
                _ => None,
            })
    }

    pub fn starts_of(&self, producer: &str) -> impl Iterator<Item = Span> {
        let own = self.starts.iter().filter(move |(name, _)| name == producer);
        own.map(|(_, span)| *span)
    }
}

/// When a replica wrote this line of its log.
pub fn logged_at(line: &Value) -> Millis {
    millis(humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).unwrap())
}

pub struct Index<'a> {
    pub evidence: &'a Evidence,
    pub stored: Vec<Stored<'a>>,
    /// A value's place in `stored`.
    places: HashMap<&'a str, usize>,
    /// A value's transaction, and its place in that.
    pub origins: HashMap<&'a str, (&'a Transaction, usize)>,
}

impl<'a> Index<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let stored = stored(&evidence.log);
        let places = stored
            .iter()
            .enumerate()
            .map(|(n, it)| (it.value, n))
            .collect();
        let mut origins = HashMap::new();
        for transaction in &evidence.transactions {
            for (n, value) in transaction.values.iter().enumerate() {
                origins.insert(value.as_str(), (transaction, n));
            }
        }
        Self {
            evidence,
            stored,
            places,
            origins,
        }
    }

    pub fn find(&self, value: &str) -> Option<&Stored<'a>> {
        self.places.get(value).map(|place| &self.stored[*place])
    }

    /// Those of its records that reached the log.
    pub fn records(&self, transaction: &Transaction) -> impl Iterator<Item = &Stored<'a>> {
        transaction.values.iter().filter_map(|it| self.find(it))
    }
}

impl Transaction {
    pub fn name(&self) -> String {
        format!("{}.{}", self.producer, self.number)
    }
}
