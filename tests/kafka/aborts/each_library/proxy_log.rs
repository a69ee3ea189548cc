//! What the proxy's log says of a scenario.

use std::time::SystemTime;

use serde_json::Value;

use super::scenario::{SILENT, Scenario};

impl Scenario {
    /// The `reason` of each such event about the producer. A direct run has none.
    pub fn reasons(&self, event: &str) -> Vec<String> {
        let events = self.proxy.iter().flat_map(|proxy| proxy.events(event));
        let own = events.filter(|line| line["transactional_id"] == *self.name);
        own.map(|line| text(&line["reason"]).to_owned()).collect()
    }

    /// When each request for an API arrived. An empty name stands for every API.
    pub fn arrivals(&self, api: &str) -> Vec<SystemTime> {
        let requests = self.proxy().events("request").into_iter();
        let wanted = requests.filter(|line| text(&line["call"]).contains(api));
        let time = |line: Value| humantime::parse_rfc3339(text(&line["timestamp"])).unwrap();
        wanted.map(time).collect()
    }

    /// Fails unless Metadata has been asked for steadily since then, so that a scenario about
    /// heartbeats cannot pass for want of any.
    #[track_caller]
    pub fn assert_beats_since(&self, then: SystemTime) {
        let mut times = self.arrivals("Metadata");
        times.retain(|at| *at > then);
        let times = [&[then], &times[..], &[SystemTime::now()]].concat();
        let gaps = times.windows(2).map(|it| it[1].duration_since(it[0]));
        let longest = gaps.flatten().max().unwrap();
        assert!(longest < SILENT, "a gap of {longest:?}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
