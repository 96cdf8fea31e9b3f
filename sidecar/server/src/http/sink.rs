//! Hands what the scanner finds in a push to the engine.

use std::fmt::Display;
use tenantstore_chunks::Sample;
use tenantstore_engine::{MetricKind, PushBuilder, Reason};
use tenantstore_remote::WriteSink;

pub(super) struct Sink<'b, 'e, 'a>(pub(super) &'b mut PushBuilder<'e, 'a>);

impl<'a> WriteSink<'a> for Sink<'_, '_, 'a> {
    #[inline]
    fn series(&mut self, labels: &[(&'a [u8], &'a [u8])]) {
        self.0.series(labels);
    }

    #[inline]
    fn sample(&mut self, sample: Sample<'_>) {
        self.0.sample(sample);
    }

    fn exemplar(&mut self, labels: &[(&[u8], &[u8])], value: f64, time_ms: i64) {
        self.0.exemplar(labels, value, time_ms);
    }

    fn metadata(&mut self, family: Option<&'a [u8]>, kind: i32, help: &'a [u8], unit: &'a [u8]) {
        self.0.metadata(family, MetricKind::from_number(kind), help, unit);
    }

    fn invalid_entry(&mut self, samples: u32, problem: &dyn Display) {
        self.0.refuse(Reason::InvalidEntry, samples, problem);
    }
}
