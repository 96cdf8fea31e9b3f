//! Turns a call of a function into what computes it.

use super::nodes::text_of;
use super::{Buckets, Planner, Scope};
use crate::error::Result;
use crate::eval::aggregate::only_float;
use crate::eval::annotations::{Note, Notes};
use crate::eval::functions::distribution::{Distribution, Estimate};
use crate::eval::functions::info::{Wanted, info};
use crate::eval::functions::{absent::absent, labels, math, sort};
use crate::eval::memory::Held;
use crate::eval::relabel::{Clash, drop_name};
use crate::eval::row::Sample;
use crate::eval::select::Take;
use crate::eval::steps::seconds;
use crate::eval::vector::{BoxedVector, Table, map_floats, map_rows};
use crate::eval::window::{Windowed, check_extension};
use crate::labels::Labels;
use crate::statistics::{max_or_nan, min_or_nan};
use crate::storage::Order;
use crate::syntax::{Expr, ExprKind, Function, HistogramStatistic, Span, ValueType, WindowFunction};

impl<'q> Planner<'q> {
    pub(super) fn scalar_call(
        &self,
        function: Function,
        arguments: &'q [Expr],
        scope: Scope,
    ) -> Result<Held<'q, Vec<f64>>> {
        let (clock, constant) = (self.clock, |value| self.context.filled(scope.steps.count, value));
        match function {
            Function::Pi => constant(std::f64::consts::PI),
            Function::Start => constant(seconds(clock.start_ms)),
            Function::End => constant(seconds(clock.end_ms)),
            Function::Range => constant(clock.range_seconds()),
            Function::Step => constant(if clock.start_ms == clock.end_ms { 0.0 } else { seconds(clock.step_ms) }),
            Function::Time => {
                let mut times = constant(0.0)?;
                times.iter_mut().zip(scope.steps.times()).for_each(|(value, time_ms)| *value = seconds(time_ms));
                Ok(times)
            }
            Function::MaxOf | Function::MinOf => {
                let (mut first, second) = (self.scalar(&arguments[0], scope)?, self.scalar(&arguments[1], scope)?);
                let pick = if function == Function::MaxOf { max_or_nan } else { min_or_nan };
                first.iter_mut().zip(second.iter()).for_each(|(first, &second)| *first = pick(*first, second));
                Ok(first)
            }
            Function::Scalar => only_float(
                self.context,
                &*self.vector(&arguments[0], Scope { order: Order::Any, ..scope })?,
                scope.steps.count,
            ),
            _ => unreachable!("{function:?} gives no scalar"),
        }
    }

    pub(super) fn vector_call(
        &self,
        function: Function,
        arguments: &'q [Expr],
        span: Span,
        scope: Scope,
    ) -> Result<BoxedVector<'q>> {
        let (context, steps, scope) = (self.context, scope.steps, Scope { is_counter: false, ..scope });
        let input = || self.vector(&arguments[0], scope);
        let texts = |from: usize| arguments[from..].iter().map(text_of).collect::<Vec<_>>();
        let text = |position: usize| text_of(&arguments[position]);
        match function {
            Function::Window(window) => {
                let (keeps_name, vector) = (
                    matches!(window, WindowFunction::FirstOverTime | WindowFunction::LastOverTime),
                    self.windowed(function, window, arguments, scope)?,
                );
                if keeps_name { Ok(vector) } else { drop_name(context, vector, Clash::AtAnySteps) }
            }
            Function::Absent => Ok(Box::new(absent(context, &arguments[0], &*input()?, steps.count)?)),
            Function::AbsentOverTime => {
                let present = self.windowed(function, WindowFunction::PresentOverTime, arguments, scope)?;
                Ok(Box::new(absent(context, &arguments[0], &*present, steps.count)?))
            }
            Function::Vector => {
                let values = self.scalar(&arguments[0], scope)?;
                Ok(Box::new(Table::of_one(context, Labels::default(), steps.count, |step| values[step])?))
            }
            Function::Date(part) if arguments.is_empty() => {
                let value = |step| math::date(part, (steps.time_ms(step) / 1000) as f64);
                Ok(Box::new(Table::of_one(context, Labels::default(), steps.count, value)?))
            }
            Function::LabelReplace => labels::replace(context, input()?, [1, 2, 3, 4].map(text)),
            Function::LabelJoin => labels::join(context, input()?, [1, 2].map(text), texts(3)),
            Function::Sort | Function::SortDesc | Function::SortByLabel | Function::SortByLabelDesc => {
                self.sorted(function, input()?, &texts(1), span, scope)
            }
            Function::HistogramQuantile | Function::HistogramQuantiles | Function::HistogramFraction => {
                self.distribution(function, arguments, scope.needing_buckets())
            }
            Function::Info => self.with_info(arguments, scope),
            _ => drop_name(context, self.sample_by_sample(function, arguments, scope)?, Clash::AtOneStep),
        }
    }

    /// A function that makes a float of each sample. Its series still have their names.
    fn sample_by_sample(&self, function: Function, arguments: &'q [Expr], scope: Scope) -> Result<BoxedVector<'q>> {
        let (steps, input) = (scope.steps, || self.vector(&arguments[0], scope));
        let scalar_or = |position: usize, value| match arguments.get(position) {
            Some(argument) => self.scalar(argument, scope),
            None => self.context.filled(steps.count, value),
        };
        Ok(match function {
            Function::Math(function) => {
                let apply = math::math(function);
                map_floats(input()?, move |_, value| apply(value))
            }
            Function::Date(part) => map_floats(input()?, move |_, value| math::date(part, value)),
            Function::Round => {
                let (input, unit) = (input()?, scalar_or(1, 1.0)?);
                map_floats(input, move |step, value| math::round(value, unit[step]))
            }
            Function::Clamp | Function::ClampMin | Function::ClampMax => {
                let (input, [min, max]) = (input()?, if function == Function::ClampMax { [2, 1] } else { [1, 2] });
                let (min, max) = (scalar_or(min, f64::NEG_INFINITY)?, scalar_or(max, f64::INFINITY)?);
                map_floats(input, move |step, value| math::clamp(value, min[step], max[step]))
            }
            Function::Statistic(statistic) => {
                let is_total =
                    matches!(statistic, HistogramStatistic::Avg | HistogramStatistic::Count | HistogramStatistic::Sum);
                let buckets =
                    if is_total && scope.buckets != Buckets::Needed { Buckets::Skipped } else { Buckets::Needed };
                map_rows(self.vector(&arguments[0], Scope { buckets, ..scope })?, move |row, _, _, _| {
                    row.map_samples(|_, sample| match sample {
                        Sample::Histogram(histogram) => Some(math::statistic(statistic, &histogram).into()),
                        Sample::Float(_) => None,
                    });
                    row.drop_histograms();
                    Ok(())
                })
            }
            Function::Timestamp | Function::StartTimestamp => {
                let (is_start, argument) = (function == Function::StartTimestamp, arguments[0].without_parens());
                match &argument.kind {
                    ExprKind::Selector(selector) if !is_start || self.context.options.uses_start_timestamps => {
                        let take = if is_start { Take::StartTimestamp } else { Take::Timestamp };
                        self.instant(
                            &selector.matchers,
                            self.clock.shifted(steps, &selector.shift)?,
                            take,
                            argument.span,
                            scope,
                        )?
                    }
                    // A computed sample has the time of its step, and no start.
                    _ => map_rows(input()?, move |row, _, _, _| {
                        row.map_samples(|step, _| (!is_start).then(|| seconds(steps.time_ms(step)).into()));
                        row.drop_histograms();
                        Ok(())
                    }),
                }
            }
            _ => unreachable!("{function:?} does not work sample by sample"),
        })
    }

    fn windowed(
        &self,
        called: Function,
        function: WindowFunction,
        arguments: &'q [Expr],
        scope: Scope,
    ) -> Result<BoxedVector<'q>> {
        use WindowFunction::{Increase, Irate, Rate, Resets};
        let (ranges, scalars): (Vec<_>, Vec<_>) =
            arguments.iter().partition(|argument| argument.value_type() == ValueType::Matrix);
        let input = self.ranges(ranges[0], matches!(function, Rate | Increase | Irate | Resets), scope)?;
        check_extension(called, input.shape)?;
        let scalars = scalars.into_iter().map(|argument| self.scalar(argument, scope)).collect::<Result<_>>()?;
        Ok(Box::new(Windowed {
            function,
            input,
            scalars,
            steps: scope.steps,
            span: arguments[0].without_parens().span,
        }))
    }

    fn sorted(
        &self,
        function: Function,
        input: BoxedVector<'q>,
        names: &[&str],
        span: Span,
        scope: Scope,
    ) -> Result<BoxedVector<'q>> {
        let is_by_value = matches!(function, Function::Sort | Function::SortDesc);
        let input = if is_by_value { map_floats(input, |_, value| value) } else { input };
        if scope.steps.count > 1 {
            self.context.note(Note::SortInRangeQuery, span);
            return Ok(input);
        }
        let (mut table, is_descending) = (
            Table::collect(self.context, &*input, 1)?,
            matches!(function, Function::SortDesc | Function::SortByLabelDesc),
        );
        if is_by_value {
            sort::by_value(&mut table, is_descending)
        } else {
            sort::by_labels(&mut table, names, is_descending)
        }
        Ok(Box::new(table))
    }

    fn distribution(&self, function: Function, arguments: &'q [Expr], scope: Scope) -> Result<BoxedVector<'q>> {
        let quantile = |argument: &'q Expr| {
            let (q, mut notes) = (self.scalar(argument, scope)?, Notes::default());
            q.iter().filter_map(|&q| Note::if_invalid_quantile(q)).for_each(|note| notes.add(note));
            self.context.note(notes, argument.without_parens().span);
            Ok(Estimate::Quantile(q))
        };
        let (input, quantile_label, estimates) = match (function, arguments) {
            (Function::HistogramQuantile, [q, input]) => (input, None, vec![quantile(q)?]),
            (Function::HistogramFraction, [lower, upper, input]) => {
                (input, None, vec![Estimate::Fraction(self.scalar(lower, scope)?, self.scalar(upper, scope)?)])
            }
            (_, [input, label, quantiles @ ..]) => {
                (input, Some(text_of(label)), quantiles.iter().map(quantile).collect::<Result<_>>()?)
            }
            _ => unreachable!("the parser has counted the arguments"),
        };
        let (span, input) = (input.without_parens().span, self.vector(input, scope)?);
        Distribution { input, estimates, quantile_label, steps: scope.steps, span }.evaluate(self.context)
    }

    fn with_info(&self, arguments: &'q [Expr], scope: Scope) -> Result<BoxedVector<'q>> {
        let wanted = match arguments.get(1).map(|selector| &selector.without_parens().kind) {
            Some(ExprKind::Selector(selector)) => Wanted::new(&selector.matchers),
            _ => Wanted::new(&[]),
        };
        let (input, steps) = (self.vector(&arguments[0], scope)?, self.clock.info_steps(&arguments[0], scope.steps)?);
        let times = self.instant(
            &wanted.matchers,
            steps.unwrap_or(scope.steps),
            Take::InfoTimestamp,
            arguments[0].span,
            scope,
        )?;
        info(self.context, &*input, times, &wanted, scope.steps.count)
    }
}
