//! Windows that are `anchored` or `smoothed`. They have a value at each edge, so nothing is extrapolated.

use super::rate::Change;
use super::{Shape, Window};
use crate::error::{Error, Result};
use crate::eval::annotations::{Note, Notes, Operation};
use crate::eval::interpolation::interpolate;
use crate::eval::row::Sample;
use crate::eval::samples::{Reading, SampleView, Stamp};
use crate::eval::steps::seconds;
use crate::histogram::FloatHistogram;
use crate::syntax::{Extension, Function, WindowFunction};

fn name(extension: Extension) -> &'static str {
    match extension {
        Extension::Anchored => "anchored",
        Extension::Smoothed => "smoothed",
    }
}

/// Fails unless the function works on such a window.
pub(crate) fn check_extension(function: Function, shape: Shape) -> Result<()> {
    use WindowFunction::{Changes, Delta, Increase, Rate, Resets};
    let Some(extension) = shape.extension else { return Ok(()) };
    let allowed: &[_] = match extension {
        Extension::Anchored => &[Changes, Delta, Increase, Rate, Resets],
        Extension::Smoothed => &[Delta, Increase, Rate],
    };
    let allowed = Vec::from_iter(allowed.iter().map(|&allowed| Function::Window(allowed).name()));
    if allowed.contains(&function.name()) {
        return Ok(());
    }
    let (modifier, allowed, function) = (name(extension), allowed.join(", "), function.name());
    Err(Error::execution(format_args!("{modifier} modifier can only be used with: {allowed} - not with {function}")))
}

/// The samples that decide a window: those in it, and the nearest one at or beyond each edge. They are of one type.
struct Bracket<'s> {
    window: Window<'s>,
    readings: Vec<Reading>,
}

impl<'s> Bracket<'s> {
    fn new(window: Window<'s>) -> Option<Self> {
        let (before, rest) = window.samples.split_after(window.start_ms);
        let (within, after) = rest.split_after(window.end_ms.saturating_sub(1));
        let all = before.readings_backwards().take(1).chain(within.readings()).chain(after.readings().take(1));
        let readings = Vec::from_iter(all);
        (rest.len() > 0 && readings[0].time_ms() <= window.end_ms).then_some(Self { window, readings })
    }

    fn is_smoothed(&self) -> bool {
        self.window.shape.extension == Some(Extension::Smoothed)
    }

    fn interpolates_start(&self) -> bool {
        self.is_smoothed() && self.readings[0].time_ms() < self.window.start_ms
    }

    fn at_start(&self, is_counter: bool, notes: &mut Notes) -> Option<Sample> {
        match &self.readings[..] {
            [before, after, ..] if self.interpolates_start() => {
                interpolate(before, after, self.window.start_ms, is_counter, notes)
            }
            all => all.first().map(|first| first.sample.clone()),
        }
    }

    fn at_end(&self, is_counter: bool, notes: &mut Notes) -> Option<Sample> {
        match &self.readings[..] {
            [.., before, after] if after.time_ms() > self.window.end_ms => {
                interpolate(before, after, self.window.end_ms, is_counter, notes)
            }
            all => all.last().map(|last| last.sample.clone()),
        }
    }

    /// The samples strictly between the edges.
    fn inner(&self) -> impl Iterator<Item = &Reading> {
        self.readings
            .iter()
            .filter(|reading| self.window.start_ms < reading.time_ms() && reading.time_ms() < self.window.end_ms)
    }
}

fn as_float(sample: &Sample) -> Option<f64> {
    if let Sample::Float(value) = sample { Some(*value) } else { None }
}

fn as_histogram(sample: &Sample) -> Option<&FloatHistogram> {
    if let Sample::Histogram(histogram) = sample { Some(histogram) } else { None }
}

/// The change from one edge to the other.
pub(super) fn change(window: Window<'_>, change: Change, notes: &mut Notes) -> Option<Sample> {
    let bracket = Bracket::new(window)?;
    let divisor = if change.is_per_second { seconds(window.shape.range_ms) } else { 1.0 };
    if window.samples.floats.is_empty() {
        let increase = histogram_increase(&bracket, change.is_counter, notes)?;
        return Some(increase.divided_by(divisor).into_gauge().compacted().into());
    }
    let start = as_float(&bracket.at_start(change.is_counter, notes)?)?;
    let end = as_float(&bracket.at_end(change.is_counter, notes)?)?;
    let (mut earlier, mut lost) = (start, 0.0);
    for later in bracket.inner().filter_map(|reading| as_float(&reading.sample)).chain([end]) {
        lost += if change.is_counter && later < earlier { earlier } else { 0.0 };
        earlier = later;
    }
    Some(((end - start + lost) / divisor).into())
}

fn histogram_increase(bracket: &Bracket<'_>, is_counter: bool, notes: &mut Notes) -> Option<FloatHistogram> {
    let all = Vec::from_iter(bracket.readings.iter().filter_map(|reading| as_histogram(&reading.sample)));
    if all.iter().any(|histogram| histogram.is_custom() != all[0].is_custom()) {
        notes.add(Note::MixedLayouts);
        return None;
    }
    notes.add_if(is_counter && all.iter().any(|histogram| histogram.is_gauge()), Note::NotCounter);
    let edges = (bracket.at_start(is_counter, notes)?, bracket.at_end(is_counter, notes)?);
    let (start, end) = (as_histogram(&edges.0)?, as_histogram(&edges.1)?);
    notes.add_if(!is_counter && (!start.is_gauge() || !end.is_gauge()), Note::NotGauge);
    let difference = notes.checked(Operation::Subtraction, end.clone().minus(start))?;
    if !is_counter || all.len() < 2 {
        return Some(difference);
    }
    let mut course = all;
    let last = course.len() - 1;
    // The value at the start was interpolated from zero if a reset follows it, so that reset is counted already.
    let skipped = usize::from(bracket.interpolates_start() && course[1].is_reset_since(course[0]));
    (course[0], course[last]) = (start, end);
    let mut resets = course[skipped..].windows(2).filter(|pair| pair[1].is_reset_since(pair[0]));
    resets.try_fold(difference, |increase, pair| notes.checked(Operation::Addition, increase.plus(pair[0])))
}

/// The samples of a window that ends at `end_ms`, as a query for the range vector itself gives them.
pub(crate) fn with_edges(samples: SampleView<'_>, end_ms: i64, shape: Shape) -> Result<Vec<Reading>> {
    let Some(extension) = shape.extension else { return Ok(samples.readings().collect()) };
    if !samples.histograms.is_empty() {
        return Err(Error::execution(format_args!("{} modifier is not supported with histograms", name(extension))));
    }
    let start_ms = end_ms.saturating_sub(shape.range_ms);
    let Some(bracket) = Bracket::new(Window { samples, start_ms, end_ms, shape }) else { return Ok(Vec::new()) };
    let edge = |time_ms, sample: Option<Sample>| {
        sample.map(|sample| Reading { stamp: Stamp { time_ms, start_ms: 0 }, sample })
    };
    let start = edge(start_ms, bracket.at_start(false, &mut Notes::default()));
    let end = edge(end_ms, bracket.at_end(false, &mut Notes::default()));
    Ok(start.into_iter().chain(bracket.inner().cloned()).chain(end).collect())
}
