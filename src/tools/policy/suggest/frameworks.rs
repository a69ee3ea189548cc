//! Distinguishes a framework's ids from ids that only look like them. A wrong preset would hide an
//! offender.

use std::collections::{BTreeMap, BTreeSet};

use fencepost_core::admission::InitRecord;
use fencepost_core::policy::{Preset, literal};
use fencepost_core::shape;

/// Flink's old sink keeps five ids for each subtask.
const MIN_POOL: usize = 5;
/// This is more than the number of producers that an ordinary application has.
const MIN_CHECKPOINTS: usize = 20;
const ANY_UUID: &str = "????????-????-????-????-????????????";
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
}

/// What one start adds to the [`Evidence`].
enum Clue {
    None,
    Certain,
    Number { number: u64, needed: usize },
}

impl Frameworks {
    pub fn add(&mut self, init: &InitRecord) {
        let Some((framework, pattern, clue)) = recognise(init) else {
            return;
        };
        let evidence = self.0.entry((framework, pattern)).or_default();
        match clue {
            Clue::None => {}
            Clue::Certain => evidence.certain = true,
            Clue::Number { number, needed } => {
                evidence.numbers.insert(number);
                evidence.needed = needed;
            }
        }
    }

    /// Returns whether `id` belongs to a Streams application that gets its preset, and so needs no
    /// exception.
    pub fn claims(&self, id: &str) -> bool {
        shape::streams_application(id).is_some_and(|name| {
            let key = (
                (shape::KAFKA_STREAMS, Preset::KafkaStreams),
                streams_pattern(name),
            );
            self.0.contains_key(&key)
        })
    }

    /// Returns patterns for the ids of each framework that the principal seems to run.
    pub fn patterns(&self) -> BTreeMap<Framework, Vec<&str>> {
        let mut patterns = BTreeMap::<_, Vec<_>>::new();
        for ((framework, pattern), evidence) in &self.0 {
            let numbers = &evidence.numbers;
            let steps = numbers
                .iter()
                .filter(|number| numbers.contains(&number.wrapping_add(1)));
            if evidence.certain || !numbers.is_empty() && steps.count() + 1 >= evidence.needed {
                patterns.entry(*framework).or_default().push(&**pattern);
            }
        }
        patterns
    }
}

fn recognise(init: &InitRecord) -> Option<(Framework, String, Clue)> {
    let (id, client_id) = (init.request.id.as_ref()?.as_str(), &init.client.client_id);
    let framework = shape::framework(id, client_id)?;
    let name = id.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = id[name.len()..].parse().ok();
    let numbered = literal(name) + number.map_or("", |_| ANY_NUMBER);
    let (pattern, clue) = match framework {
        // Spring's ids end in a number too, and often hold a UUID.
        (shape::KAFKA_STREAMS, _) if !client_id.contains("-StreamThread-") => return None,
        (_, Preset::KafkaStreams) => {
            let application = shape::streams_application(id)?;
            let stable = shape::random_part(application).is_none();
            stable.then(|| (streams_pattern(application), Clue::Certain))?
        }
        (_, Preset::KafkaConnect) => (numbered, Clue::Certain),
        (shape::APACHE_FLINK, _) => match shape::flink_parts(id) {
            Some(parts) => flink(id, parts, init)?,
            None => {
                let (number, needed) = (number?, MIN_POOL);
                (numbered, Clue::Number { number, needed })
            }
        },
        _ => (shape::stem(id), Clue::Certain),
    };
    Some((framework, pattern, clue))
}

fn streams_pattern(application: &str) -> String {
    format!("{}-{ANY_UUID}-{ANY_NUMBER}", literal(application))
}

fn flink(id: &str, parts: (&str, u64, u64), init: &InitRecord) -> Option<(String, Clue)> {
    let (job, subtask, number) = parts;
    // A job's prefix may change at each deploy. If all of it changes, no pattern is narrow enough.
    let prefix = match shape::random_part(job) {
        None => literal(job),
        Some(_) => Some(shape::stem(job)).filter(|stem| stem.contains(char::is_alphabetic))?,
    };
    // Flink reuses a producer for one id after another, and the producer keeps its first client id.
    let first_id = init.client.client_id.strip_prefix("producer-");
    let first = first_id
        .filter(|first| *first != id)
        .and_then(shape::flink_parts);
    let again = init.context.by_holder && !init.request.is_recovering();
    let needed = MIN_CHECKPOINTS;
    let clue = match subtask {
        _ if again || first.is_some_and(|(first_job, ..)| first_job == job) => Clue::Certain,
        0 => Clue::Number { number, needed },
        _ => Clue::None,
    };
    Some((format!("{prefix}-{ANY_NUMBER}-{ANY_NUMBER}"), clue))
}
