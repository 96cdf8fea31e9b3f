//! Evaluates the root of the tree into an answer's value.

use super::nodes::text_of;
use super::{Planner, Scope};
use crate::answer::{Point, Series, Value};
use crate::error::Result;
use crate::eval::context::Worker;
use crate::eval::memory::Held;
use crate::eval::parallel::for_each;
use crate::eval::relabel::relabel;
use crate::eval::row::{Sample, is_present};
use crate::eval::select::{Need, Selected, Take};
use crate::eval::vector::{BoxedVector, Table};
use crate::eval::window::{Origin, Ranges, with_edges};
use crate::labels::Labels;
use crate::syntax::{Expr, ExprKind, ValueType};

impl<'q> Planner<'q> {
    pub(super) fn result(&self, expr: &'q Expr, scope: Scope) -> Result<Value> {
        let (time_ms, is_instant) = (self.clock.start_ms, self.clock.is_instant());
        let mut series = match expr.value_type() {
            ValueType::String => return Ok(Value::String(Point { time_ms, value: text_of(expr).to_owned() })),
            ValueType::Scalar => {
                let values = self.scalar(expr, scope)?;
                if is_instant {
                    return Ok(Value::Scalar(Point { time_ms, value: values[0] }));
                }
                self.of_vector(
                    Box::new(Table::of_one(self.context, Labels::default(), values.len(), |step| values[step])?),
                    scope,
                )?
            }
            ValueType::Vector if self.clock.keeps_sample_times => {
                return self.newest_samples(expr, scope).map(Value::Vector);
            }
            ValueType::Vector if is_instant => {
                return Ok(Value::Vector(self.of_vector(self.vector(expr, scope)?, scope)?));
            }
            ValueType::Vector => self.of_vector(self.vector(expr, scope)?, scope)?,
            ValueType::Matrix => self.of_ranges(self.ranges(expr, false, scope)?)?,
        };
        series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        Ok(Value::Matrix(series))
    }

    /// Drops the names that were marked to go.
    fn with_final_labels(&self, vector: BoxedVector<'q>) -> Result<BoxedVector<'q>> {
        if !self.context.options.delays_name_removal {
            return Ok(vector);
        }
        relabel(self.context, vector, |labels| Ok(if labels.drops_name { labels.without_metadata() } else { labels }))
    }

    fn of_vector(&self, vector: BoxedVector<'q>, Scope { steps, .. }: Scope) -> Result<Vec<Series>> {
        let vector = self.with_final_labels(vector)?;
        self.collect(
            vector.count(),
            |series| vector.labels(series),
            |series, out, worker| {
                vector.with_series(series, steps.count, worker, |row, _| {
                    out.charge.add(row.histogram_bytes())?;
                    let floats = row.present_floats().count();
                    out.charge
                        .add(floats * size_of::<Point<f64>>() + row.histograms().count() * size_of::<Point<f64>>())?;
                    out.floats.reserve_exact(floats);
                    let timed = steps.times().zip(&row.floats).filter(|step| is_present(*step.1));
                    out.floats.extend(timed.map(|(time_ms, &value)| Point { time_ms, value }));
                    out.histograms.extend(
                        row.histograms()
                            .map(|(step, value)| Point { time_ms: steps.time_ms(step), value: value.clone() }),
                    );
                    Ok(())
                })
            },
        )
    }

    fn of_ranges(&self, mut ranges: Ranges<'q>) -> Result<Vec<Series>> {
        if let Origin::Subquery(inner, steps) = ranges.origin {
            ranges.origin = Origin::Subquery(self.with_final_labels(inner)?, steps);
        }
        self.collect(
            ranges.count(),
            |series| ranges.labels(series),
            |series, out, worker| {
                ranges.read(series, worker, |_, samples, worker| {
                    // The list of readings lasts only for a moment.
                    worker.cover_samples(2 * samples.bytes())?;
                    let readings = with_edges(samples.view(), ranges.ends.start_ms, ranges.shape)?;
                    worker.count_queryable(readings.len(), 1);
                    out.charge.add(readings.len() * size_of::<Point<f64>>())?;
                    out.floats.reserve_exact(readings.len().saturating_sub(samples.histograms.values.len()));
                    for reading in readings {
                        match (reading.time_ms(), reading.sample) {
                            (time_ms, Sample::Float(value)) => out.floats.push(Point { time_ms, value }),
                            (time_ms, Sample::Histogram(value)) => {
                                out.charge.add(value.bytes())?;
                                out.histograms.push(Point { time_ms, value });
                            }
                        }
                    }
                    Ok(())
                })
            },
        )
    }

    fn newest_samples(&self, expr: &Expr, scope: Scope) -> Result<Vec<Series>> {
        let ExprKind::Selector(selector) = &expr.kind else { unreachable!("the query has made it") };
        let reach = Take::Value.reach(self.clock.lookback_ms);
        let selected =
            Selected::new(self.context, &selector.matchers, scope.steps.covered(reach), scope.read_options(false))?;
        self.collect(
            selected.count(),
            |series| selected.labels(series),
            |series, out, worker| {
                selected.read(series, (scope.steps, reach, Need::Latest), worker, |_, samples, _| {
                    let newest = samples.view().readings_backwards().next().filter(|newest| !newest.is_stale());
                    match newest.map(|newest| (newest.time_ms(), newest.sample)) {
                        None => return Ok(()),
                        Some((time_ms, Sample::Float(value))) => out.floats = vec![Point { time_ms, value }],
                        Some((time_ms, Sample::Histogram(value))) => {
                            out.charge.add(value.bytes())?;
                            out.histograms = vec![Point { time_ms, value }];
                        }
                    }
                    out.charge.add(size_of::<Point<f64>>())
                })
            },
        )
    }

    /// The series that `fill` gives any points. They stay charged to the end of the query.
    fn collect(
        &self,
        count: usize,
        labels: impl Fn(usize) -> Result<Labels> + Sync,
        fill: impl Fn(usize, &mut Held<'q, Series>, &mut Worker<'q>) -> Result<()> + Sync,
    ) -> Result<Vec<Series>> {
        let mut all = self.context.list();
        let evaluate = |position, worker: &mut Worker<'q>| {
            let mut series = self.context.hold(0, Series::default())?;
            fill(position, &mut series, worker)?;
            if series.floats.is_empty() && series.histograms.is_empty() {
                return Ok(None);
            }
            series.labels = labels(position)?;
            let label_bytes = series.labels.shrink();
            series.charge.add(label_bytes).map(|()| Some(series))
        };
        for_each(self.context, count, evaluate, |_, series| {
            let Some(Held { value, charge }) = series else { return Ok(()) };
            all.charge.absorb(charge);
            all.push(value, 0)
        })?;
        Ok(all.value)
    }
}
