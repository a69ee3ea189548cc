//! The figures of any number of runs, through the replicas and direct, side by side.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::check::evidence::Evidence;
use crate::check::{Anomaly, Kind, Verdict, check};
use crate::history::COPY_OF;

/// More anomalies than this of one run are counted, and not described.
const DESCRIBED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Transactions,
    Records,
    Faults,
    Proxy,
    Stragglers,
    Anomalies,
}

#[derive(Default)]
pub struct Summary {
    /// Proxied, then direct.
    rows: BTreeMap<(Section, String), [u64; 2]>,
    /// How long each judged straggler stayed open.
    judged: Vec<u64>,
    notes: Vec<String>,
    failures: usize,
}

impl Summary {
    pub fn judge(&mut self, folder: &Path) {
        let evidence = Evidence::load(folder);
        let verdict = check(&evidence);
        self.count(&evidence, &verdict);
        let (name, found) = (evidence.setup.name(), verdict.anomalies.len());
        self.notes.push(format!(
            "{name}: {found} anomalies, in {}",
            folder.display()
        ));
        for Anomaly { kind, what } in verdict.anomalies.iter().take(DESCRIBED) {
            self.notes.push(format!("  {kind}: {what}"));
        }
        if evidence.setup.proxied {
            self.failures += found;
        }
    }

    /// Counts the anomalies through the replicas.
    pub fn failures(&self) -> usize {
        self.failures
    }

    pub fn stragglers_judged(&self) -> usize {
        self.judged.len()
    }

    fn count(&mut self, evidence: &Evidence, verdict: &Verdict) {
        let column = usize::from(!evidence.setup.proxied);
        let mut add = |section, row: &str, count: usize| {
            self.rows.entry((section, row.into())).or_default()[column] += count as u64;
        };
        let version = evidence.setup.transaction_version;
        for transaction in &evidence.transactions {
            // librdkafka speaks only v1.
            let protocol = if version >= 2 && transaction.producer.starts_with("java") {
                2
            } else {
                1
            };
            let copies = transaction.values.iter().any(|it| it.contains(COPY_OF));
            add(Section::Transactions, "all", 1);
            add(
                Section::Transactions,
                &format!("outcome: {:?}", transaction.outcome).to_lowercase(),
                1,
            );
            add(
                Section::Transactions,
                &format!("transaction.version {version}, protocol v{protocol}"),
                1,
            );
            add(Section::Transactions, "with offsets", copies.into());
            add(Section::Records, "written", transaction.values.len());
        }
        add(
            Section::Records,
            "read by live consumers",
            evidence.reads.values().map(Vec::len).sum(),
        );
        for (fault, _) in &evidence.faults {
            add(Section::Faults, "all", 1);
            add(Section::Faults, &fault.label(), 1);
        }
        for (event, field) in [
            ("abort", "outcome"),
            ("spared", "reason"),
            ("aborts_paused", "reason"),
        ] {
            for line in evidence.events(event) {
                add(
                    Section::Proxy,
                    &format!("{event}: {}", line[field].as_str().unwrap_or("?")),
                    1,
                );
            }
        }
        for straggler in &verdict.stragglers {
            let ended = if straggler.is_late() {
                "open past the deadline"
            } else {
                "ended in time"
            };
            let row = match straggler.excuse {
                None if straggler.was_undisturbed => format!("judged, {ended}"),
                None => format!("judged after a fault, {ended}"),
                Some(why) => format!("excused, {ended}: {why}"),
            };
            add(Section::Stragglers, &row, 1);
        }
        for kind in Kind::ALL {
            add(Section::Anomalies, &kind.to_string(), 0);
        }
        for anomaly in &verdict.anomalies {
            add(Section::Anomalies, &anomaly.kind.to_string(), 1);
        }
        let judged = verdict.stragglers.iter().filter(|it| it.excuse.is_none());
        self.judged.extend(judged.map(|it| it.open_for));
        self.judged.sort();
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = self
            .rows
            .keys()
            .map(|(_, row)| row.len())
            .max()
            .unwrap_or(0);
        let mut last = None;
        for ((section, row), [proxied, direct]) in &self.rows {
            if last.replace(section) != Some(section) {
                let heading = format!("{section:?}");
                writeln!(
                    formatter,
                    "\n{heading:width$}   {:>9} {:>9}",
                    "proxied", "direct"
                )?;
            }
            writeln!(formatter, "  {row:width$} {proxied:>9} {direct:>9}")?;
        }
        if let Some(longest) = self.judged.last() {
            let median = self.judged[self.judged.len() / 2];
            writeln!(
                formatter,
                "\nJudged stragglers stayed open for {median} ms at the median, and {longest} ms at most."
            )?;
        }
        write!(formatter, "\n{}", self.notes.join("\n"))
    }
}
