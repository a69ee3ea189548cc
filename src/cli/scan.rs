//! `fencepost scan`: a report on a cluster, with no proxy.

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use fencepost_core::policy::Preset;
use fencepost_core::policy::value::Value;
use humantime::format_duration;

use super::output::{self, Answer, Text, or_dash};
use super::progress;
use super::{Failure, failure, with_cluster};
use crate::config::{Access, ClusterFlags, Scan};
use crate::kafka::{COORDINATORS_TOPIC, Inspector};
use crate::observe::{Concern, Count, Severity, listed, roughly};
use crate::tools::scan::{Family, Plan, Progress, ScanReport, Setting, scan_cluster};

#[derive(clap::Args)]
#[command(mut_arg("policy", |flag| flag.hide(true)))]
pub(super) struct Arguments {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Report the transactions that are open for this long
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = Duration::from_text)]
    longer_than: Duration,
    /// How fast to ask leaders for their producer ids
    #[arg(long, value_name = "NUMBER", default_value_t = Scan::default().partitions_per_second)]
    partitions_per_second: NonZeroU32,
    /// The most entries in each list
    #[arg(long, value_name = "NUMBER", default_value = "10")]
    top: usize,
    /// Print one JSON object, for scripts
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        let plan = Plan {
            partitions_per_second: self.partitions_per_second,
            longer_than: self.longer_than,
            top: self.top,
        };
        output::print(scan(self.cluster, plan), self.json)
    }
}

fn scan(cluster: ClusterFlags, plan: Plan) -> Result<Answer, Failure> {
    let found = with_cluster(Access::load(&cluster)?, async |connector| {
        let inspector = Inspector { connector };
        let found = scan_cluster(&inspector, plan, show_progress()).await;
        for throttle in inspector.connector.throttles.recent() {
            eprintln!("note: {throttle}, which slows the scan: {}", throttle.fix());
        }
        found.map_err(failure)
    })?;
    let mut text = Text::default();
    text.heading(&format!("Brokers: {}, at {}", found.brokers, found.time));
    ids(&mut text, &found);
    producers(&mut text, &found);
    transactions(&mut text, &found, plan);
    settings(&mut text, &found);
    text.gaps(&found.gaps);
    Ok(Answer::new(text, &found))
}

/// Returns a callback that shows progress on standard error.
fn show_progress() -> impl Fn(Progress) {
    let bar = progress::Progress::of_steps();
    move |Progress { step, done, total }: Progress| bar.set_step(step, done, total)
}

/// Returns a clause such as ", of which 3 look random". It is empty if the count is unknown.
fn of_which(part: Count, words: &str) -> String {
    part.known()
        .map_or(String::new(), |_| format!(", of which {part} {words}"))
}

fn ids(text: &mut Text, found: &ScanReport) {
    let ids = &found.transactional_ids;
    let (total, random) = (ids.total, ids.random);
    text.heading(&format!(
        "Transactional ids: {total}{}",
        of_which(random, "look random")
    ));
    let row = |family: &Family| {
        let (part, preset) = (
            family.random_part.as_ref(),
            family.preset.map(|preset| preset.name()),
        );
        [
            family.count.to_string(),
            family.stem.clone(),
            or_dash(part),
            or_dash(preset),
            family.example.clone(),
        ]
    };
    let stems: Vec<_> = ids
        .random_stems
        .iter()
        .chain(&ids.other_large_stems)
        .collect();
    if !stems.is_empty() {
        let header = ["IDS", "STEM", "RANDOM PART", "LIKELY PRESET", "EXAMPLE"];
        text.table(header, stems.into_iter().map(row));
    }
    if let more @ 1.. = ids.stems_left_out {
        text.paragraph("", &format!("Stems left out: {more}. --top shows them."));
    }
    let has =
        |preset: Option<Preset>| (ids.random_stems.iter()).any(|family| family.preset == preset);
    if has(None) {
        let fix = "a random id with no preset never fences its predecessor: use a stable one for each instance";
        text.paragraph("Fix: ", fix);
    }
    if (ids.random_stems.iter()).any(|family| family.preset.is_some()) {
        let note = "a framework chooses the ids that have a preset, and the proxy allows them under a budget";
        text.paragraph("Note: ", note);
    }
}

fn producers(text: &mut Text, found: &ScanReport) {
    let ids = &found.producer_ids;
    let (total, read) = (ids.total, ids.partitions_read);
    let place = match ids.complete {
        true => format!("in {read} partitions"),
        false => format!("with only {read} partitions read"),
    };
    text.heading(&format!("Producer ids that leaders keep: {total}, {place}"));
    let rows = ids.most.iter();
    let rows = rows.map(|crowded| {
        [
            crowded.producer_ids.to_string(),
            format!("{}-{}", crowded.topic, crowded.partition),
        ]
    });
    if !ids.most.is_empty() {
        text.table(["PRODUCER IDS", "PARTITION"], rows);
    }
}

fn transactions(text: &mut Text, found: &ScanReport, plan: Plan) {
    let all = &found.transactions;
    let (open, long, age) = (all.open, all.long_count, format_duration(plan.longer_than));
    let of_which = of_which(long, &format!("for over {age}"));
    text.heading(&format!("Open transactions: {open}{of_which}"));
    let rows = all.long.iter().map(|transaction| {
        let timeout = Duration::from_millis(transaction.timeout_ms.unsigned_abs().into());
        let age = roughly(found.time.since(transaction.opened_at));
        [
            age,
            transaction.transactional_id.clone(),
            transaction.state.clone(),
            roughly(timeout),
            transaction.partitions.clone(),
        ]
    });
    if !all.long.is_empty() {
        text.table(
            ["AGE", "TRANSACTIONAL ID", "STATE", "TIMEOUT", "PARTITIONS"],
            rows,
        );
    }
    if long.known() > Some(0) {
        text.paragraph("Fix: ", "ask its owner, or restart its producer; `fencepost abort ID --upstream BROKER` ends one that is abandoned");
    }
    let count = all.hanging_count;
    text.heading(&format!(
        "Hanging transactions, which no timeout ends: {count}"
    ));
    let rows = all.hanging.iter().map(|transaction| {
        let id = or_dash(transaction.transactional_id.as_ref());
        [
            or_dash(transaction.last_written_at),
            id,
            transaction.start_offset.to_string(),
            transaction.fix.clone(),
        ]
    });
    if !all.hanging.is_empty() {
        text.table(
            ["LAST WRITE", "TRANSACTIONAL ID", "FROM OFFSET", "TO END IT"],
            rows,
        );
    }
}

fn settings(text: &mut Text, found: &ScanReport) {
    let settings = &found.settings;
    let concern = |setting: &Setting| {
        let why = format!("{} is {}: {}", setting.name, setting.value, setting.risk?);
        Some(Concern::new(
            Severity::Warning,
            setting.name,
            why,
            setting.fix?,
        ))
    };
    let risks: Vec<_> = settings.iter().filter_map(concern).collect();
    if settings.is_empty() {
        return text.heading("Settings at risk: unknown");
    }
    let at_risk = Count::new(risks.len(), found.settings_complete);
    text.heading(&format!("Settings at risk: {at_risk}"));
    let rows = settings.iter().map(|setting| {
        let place = match setting.nodes.is_empty() {
            true => COORDINATORS_TOPIC.to_owned(),
            false => format!("node {}", listed(&setting.nodes)),
        };
        let risk = if setting.risk.is_some() { "yes" } else { "no" };
        [
            setting.name.to_owned(),
            setting.value.clone(),
            risk.to_owned(),
            place,
        ]
    });
    text.table(["SETTING", "VALUE", "AT RISK", "ON"], rows);
    if !risks.is_empty() {
        text.gap();
    }
    risks.iter().for_each(|risk| text.concern(risk, |_| ()));
}
