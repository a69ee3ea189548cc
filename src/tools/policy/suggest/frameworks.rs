//! Distinguishes a framework's ids from ids that only look like them. A wrong preset would hide an
//! offender.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fencepost_core::admission::InitRecord;
use fencepost_core::base::Principal;
use fencepost_core::policy::{self, Preset, literal};
use fencepost_core::shape;

/// Flink's old sink keeps five ids for each subtask.
const MIN_POOL: usize = 5;
/// This is more than the number of producers that an ordinary application has.
const MIN_CHECKPOINTS: usize = 20;
const ANY_UUID: &str = "????????-????-????-????-????????????";
/// A subtask's number. [`ANY_NUMBER`] in its place would also match the start of a UUID.
const SHORT_NUMBER: &str = "[0-9]{,?,??,???}";
const ANY_NUMBER: &str = "[0-9]*";

/// A framework's name, and its preset.
pub(super) type Framework = (&'static str, Preset);

/// The evidence in one principal's starts, for each pattern of ids that may be a framework's.
#[derive(Default)]
pub(super) struct Frameworks(BTreeMap<(Framework, String), Evidence>);

#[derive(Default)]
struct Evidence {
    certain: bool,
    /// The numbers at the ends of the ids. Unless `certain` is set, `needed` of them must be
    /// consecutive.
    numbers: BTreeSet<u64>,
    needed: usize,
    /// Only the sources of clients with no login are kept.
    sources: BTreeSet<IpAddr>,
}

/// The ids of one framework, and the sources that they came from if there is no login.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub patterns: Vec<&'a str>,
    pub sources: BTreeSet<IpAddr>,
}

/// What one start adds to the [`Evidence`].
enum Clue {
    None,
    Certain,
    Number { number: u64, needed: usize },
}

impl Frameworks {
    pub fn add(&mut self, init: &InitRecord) {
        let Some((framework, pattern, clue)) = clue_of(init) else {
            return;
        };
        let evidence = self.0.entry((framework, pattern)).or_default();
        if init.client.principal == Principal::Anonymous {
            evidence.sources.insert(init.client.source);
        }
        match clue {
            _ if evidence.certain => {}
            Clue::None => {}
            Clue::Certain => evidence.certain = true,
            Clue::Number { number, needed } => {
                evidence.numbers.insert(number);
                evidence.needed = needed;
            }
        }
    }

    /// Returns each framework that the principal seems to run.
    pub fn found(&self) -> BTreeMap<Framework, Found<'_>> {
        let mut all = BTreeMap::<_, Found<'_>>::new();
        for ((framework, pattern), evidence) in &self.0 {
            let numbers = &evidence.numbers;
            let steps = numbers
                .iter()
                .filter(|number| numbers.contains(&number.wrapping_add(1)));
            if evidence.certain || !numbers.is_empty() && steps.count() + 1 >= evidence.needed {
                let found = all.entry(*framework).or_default();
                found.patterns.push(pattern);
                found.sources.extend(&evidence.sources);
            }
        }
        all
    }
}

/// What the proxy recognises is certain. An id that only has a framework's form needs more.
fn clue_of(init: &InitRecord) -> Option<(Framework, String, Clue)> {
    let (id, client_id) = (init.request.id.as_ref()?.as_str(), &init.client.client_id);
    let recognised = match init.context.framework {
        // The proxy may have recognised the job from requests that are not in the log.
        Some(policy::Framework::Flink) => Some((shape::APACHE_FLINK, Preset::Flink)),
        _ => shape::recognise(id, client_id, init.request.timeout)
            .map(|found| (found.framework().title(), found.preset())),
    };
    let framework = recognised.or_else(|| shape::framework(id, client_id))?;
    let (name, digits) = shape::split_counter(id);
    let number = digits.parse().ok();
    let numbered = || literal(name) + number.map_or("", |_| ANY_NUMBER);
    let (pattern, clue) = match framework {
        (shape::KAFKA_STREAMS, _) if recognised.is_none() => return None,
        (_, Preset::KafkaStreams) => {
            let application = shape::streams_application(id)?;
            let stable = shape::random_part(application).is_none();
            let pattern = format!("{}-{ANY_UUID}-{ANY_NUMBER}", literal(application));
            stable.then_some((pattern, Clue::Certain))?
        }
        (_, Preset::KafkaConnect) => (numbered(), Clue::Certain),
        (shape::APACHE_FLINK, _) => match shape::split_flink_id(id) {
            Some((job, subtask, number)) => {
                let needed = MIN_CHECKPOINTS;
                let clue = match subtask {
                    _ if recognised.is_some() => Clue::Certain,
                    0 => Clue::Number { number, needed },
                    _ => Clue::None,
                };
                (flink_pattern(job)?, clue)
            }
            None => {
                let (number, needed) = (number?, MIN_POOL);
                (numbered(), Clue::Number { number, needed })
            }
        },
        _ => (shape::stem(id), Clue::Certain),
    };
    Some((framework, pattern, clue))
}

fn flink_pattern(job: &str) -> Option<String> {
    // A job's prefix may change at each deploy. If all of it changes, no pattern is narrow enough.
    let prefix = match shape::random_part(job) {
        None => literal(job),
        Some(_) => Some(shape::stem(job)).filter(|stem| stem.contains(char::is_alphabetic))?,
    };
    Some(format!("{prefix}-{SHORT_NUMBER}-{ANY_NUMBER}"))
}
