//! A histogram that takes no lock, since each commit adds to it. The library's takes one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// In seconds.
#[rustfmt::skip]
const BOUNDS: [f64; 18] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, f64::INFINITY,
];

#[derive(Debug, Default)]
pub struct Histogram {
    micros: AtomicU64,
    counts: [AtomicU64; BOUNDS.len()],
}

impl Histogram {
    pub fn observe(&self, span: Duration) {
        let bucket = BOUNDS.partition_point(|bound| *bound < span.as_secs_f64());
        self.counts[bucket].fetch_add(1, Relaxed);
        self.micros.fetch_add(span.as_micros() as u64, Relaxed);
    }

    fn encode(&self, encoder: &mut MetricEncoder<'_>) -> fmt::Result {
        let counts = self.counts.each_ref().map(|count| count.load(Relaxed));
        let buckets: Vec<_> = BOUNDS.into_iter().zip(counts).collect();
        let sum = self.micros.load(Relaxed) as f64 / 1e6;
        encoder.encode_histogram::<NoLabelSet>(sum, counts.iter().sum(), &buckets, None)
    }
}

/// One metric: histograms, each with its labels.
#[derive(Debug)]
pub struct Series(pub Vec<(Labels, Arc<Histogram>)>);

type Labels = Option<[(&'static str, &'static str); 1]>;

impl EncodeMetric for Series {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(labels, histogram)| match labels {
            Some(labels) => histogram.encode(&mut encoder.encode_family(labels)?),
            None => histogram.encode(&mut encoder),
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
