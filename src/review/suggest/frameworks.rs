//! Tells a framework's ids from those that only look alike. A wrong preset would hide an offender.

use std::collections::{BTreeMap, BTreeSet};

use crate::hygiene::{Scene, shape};
use crate::policy::{Preset, literal};

/// Flink's old sink keeps five ids for each subtask.
const MIN_POOL: usize = 5;
/// More than an application has producers.
const MIN_CHECKPOINTS: usize = 20;
const ANY_UUID: &str = "????????-????-????-????-????????????";
const ANY_NUMBER: &str = "[0-9]*";

/// A framework's name, and its preset.
pub(super) type Framework = (&'static str, Preset);

/// What one principal's starts tell, for each pattern of ids that may be a framework's.
#[derive(Default)]
pub(super) struct Frameworks(BTreeMap<(Framework, String), Evidence>);

#[derive(Default)]
struct Evidence {
    certain: bool,
    /// The last numbers of a pool's ids, or of the first subtask's.
    numbers: BTreeSet<u64>,
    needed: usize,
}

impl Frameworks {
    pub fn add(&mut self, scene: &Scene) {
        let (Some(id), client_id) = (&scene.start.id, &*scene.client.client_id) else {
            return;
        };
        let Some(framework) = shape::framework(id.as_str(), client_id) else {
            return;
        };
        let id = id.as_str();
        let without_number = id.trim_end_matches(|c: char| c.is_ascii_digit());
        let numbered = || match without_number.len() < id.len() {
            true => literal(without_number) + ANY_NUMBER,
            false => literal(id),
        };
        let (pattern, certain, number, needed) = match (framework, shape::flink_parts(id)) {
            ((_, Preset::KafkaStreams), _) => {
                let name = shape::streams_application(id).unwrap_or_default();
                let pattern = streams_pattern(name);
                // Spring's ids end in a number too, and often hold a UUID.
                let threaded = client_id.contains("-StreamThread-");
                (
                    pattern,
                    threaded && shape::random_part(name).is_none(),
                    None,
                    1,
                )
            }
            ((_, Preset::KafkaConnect), _) => (numbered(), true, None, 1),
            (("Flink", _), Some((job, subtask, number))) => {
                let Some(prefix) = job_pattern(job) else {
                    return;
                };
                // Flink gives a producer one id after another, and it keeps its first client id.
                let first_id = client_id
                    .strip_prefix("producer-")
                    .filter(|first| *first != id);
                let reused = first_id
                    .and_then(shape::flink_parts)
                    .is_some_and(|it| it.0 == job)
                    || scene.circumstances.by_holder && !scene.start.recovering;
                let pattern = format!("{prefix}-{ANY_NUMBER}-{ANY_NUMBER}");
                (
                    pattern,
                    reused,
                    (subtask == 0).then_some(number),
                    MIN_CHECKPOINTS,
                )
            }
            (("Flink", _), None) => (
                numbered(),
                false,
                id[without_number.len()..].parse().ok(),
                MIN_POOL,
            ),
            _ => (shape::stem(id), true, None, 1),
        };
        let evidence = self.0.entry((framework, pattern)).or_default();
        evidence.certain |= certain;
        evidence.numbers.extend(number);
        evidence.needed = needed;
    }

    /// Whether `id` is of a Streams application that gets its preset, and so needs no exception.
    pub fn claims(&self, id: &str) -> bool {
        shape::streams_application(id).is_some_and(|name| {
            let key = (
                ("Kafka Streams", Preset::KafkaStreams),
                streams_pattern(name),
            );
            self.0.get(&key).is_some_and(|evidence| evidence.certain)
        })
    }

    /// Patterns for the ids of each framework that the principal seems to run.
    pub fn patterns(&self) -> BTreeMap<Framework, Vec<&str>> {
        let mut patterns = BTreeMap::<_, Vec<_>>::new();
        for ((framework, pattern), evidence) in &self.0 {
            let numbers = &evidence.numbers;
            let steps = numbers
                .iter()
                .filter(|it| numbers.contains(&it.wrapping_add(1)));
            if evidence.certain || !numbers.is_empty() && steps.count() + 1 >= evidence.needed {
                patterns.entry(*framework).or_default().push(&**pattern);
            }
        }
        patterns
    }
}

fn streams_pattern(application: &str) -> String {
    format!("{}-{ANY_UUID}-{ANY_NUMBER}", literal(application))
}

/// A job's prefix may change at each deploy. `None` if all of it does.
fn job_pattern(job: &str) -> Option<String> {
    match shape::random_part(job) {
        None => Some(literal(job)),
        Some(_) => Some(shape::stem(job)).filter(|stem| stem.contains(char::is_alphabetic)),
    }
}
