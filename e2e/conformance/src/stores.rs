//! Two engines with the same samples: one keeps them in its head, and the other in blocks.

use crate::script::{LoadedSeries, Reading};
use anyhow::{Result, anyhow, ensure};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tenantstore_chunks::{Buckets, Count, CountKind, Histogram, Sample, Span, Value};
use tenantstore_engine::sim::{ManualClock, SimFs};
use tenantstore_engine::{Clock, Engine, Environment, LabelSet, Maintenance, PushOptions, ReadContext, Settings};
use tenantstore_promql::syntax::Expr;
use tenantstore_promql::{Answer, FloatHistogram, Options, Query, Timing};
use tenantstore_query::Source;

pub(crate) struct Stores {
    head: Store,
    blocks: Store,
}

pub(crate) struct Store {
    pub name: &'static str,
    engine: Engine,
    clock: Arc<ManualClock>,
}

impl Stores {
    pub fn open() -> Result<Self> {
        Ok(Self { head: Store::open("from the head")?, blocks: Store::open("from blocks")? })
    }

    pub fn both(&self) -> [&Store; 2] {
        [&self.head, &self.blocks]
    }

    pub fn load(&self, series: &[LoadedSeries]) -> Result<()> {
        self.both().into_iter().try_for_each(|store| store.push(series))?;
        self.blocks.engine.flush()?;
        let (head, blocks) = (self.head.engine.stats(), self.blocks.engine.stats());
        ensure!(head.blocks == 0, "the store that is never flushed has written a block");
        ensure!(blocks.head_chunks == 0 && blocks.head_range.is_none(), "a flush has left samples in the head");
        Ok(())
    }
}

impl Store {
    fn open(name: &'static str) -> Result<Self> {
        let clock = Arc::new(ManualClock::new(0));
        let environment =
            Environment { fs: Arc::new(SimFs::new(0)), clock: clock.clone(), maintenance: Maintenance::Manual };
        let mut settings = Settings::default();
        settings.retention.time = Duration::from_secs(100 * 365 * 24 * 3600);
        Ok(Self { name, engine: Engine::open(Path::new("/data"), settings, environment)?, clock })
    }

    fn push(&self, all: &[LoadedSeries]) -> Result<()> {
        let times = all.iter().flat_map(|series| &series.samples).map(|sample| sample.time_ms);
        self.clock.set(times.fold(self.clock.now_ms(), i64::max));
        let Ok(push) = self.engine.prepare(PushOptions::default(), |push| {
            for series in all {
                push.series(&Vec::from_iter(
                    series.labels.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())),
                ));
                for sample in &series.samples {
                    let histogram;
                    let value = match &sample.reading {
                        Reading::Float(value) => Value::Float(*value),
                        Reading::Histogram(written) => {
                            histogram = stored(&written.histogram);
                            Value::Histogram(&histogram)
                        }
                    };
                    push.sample(Sample { time_ms: sample.time_ms, start_ms: sample.start_ms, value });
                }
            }
            Ok::<(), Infallible>(())
        });
        match self.engine.commit(push).wait()?.refusals().first() {
            Some(refusal) => Err(anyhow!("the store refused a sample: {}", refusal.example)),
            None => Ok(()),
        }
    }

    /// The answer, or the text of the error.
    pub fn evaluate(&self, text: &str, expr: Expr, timing: Timing, options: &Options) -> Result<Answer, String> {
        let query = Query::new(text, expr, timing, options.clone()).map_err(|error| error.to_string())?;
        let (context, external_labels) = (&ReadContext::default(), &LabelSet::default());
        let source = Source { engine: &self.engine, context, external_labels, deadline: None };
        source.evaluate(&query).map(|outcome| outcome.answer).map_err(|error| error.to_string())
    }
}

fn stored(histogram: &FloatHistogram) -> Histogram {
    let side = |buckets: &[(i32, f64)]| {
        let (mut side, mut end) = (Buckets::default(), 0);
        for &(index, count) in buckets {
            match side.spans.last_mut() {
                Some(span) if index == end => span.length += 1,
                _ => side.spans.push(Span { offset: index - end, length: 1 }),
            }
            side.counts.push(Count::float(count));
            end = index + 1;
        }
        side
    };
    Histogram {
        kind: CountKind::Float,
        hint: histogram.hint,
        schema: histogram.schema,
        zero_threshold: histogram.zero_threshold,
        zero_count: Count::float(histogram.zero_count),
        count: Count::float(histogram.count),
        sum: histogram.sum,
        positive: side(&histogram.positive),
        negative: side(&histogram.negative),
        custom_bounds: histogram.custom_bounds.to_vec(),
    }
}
