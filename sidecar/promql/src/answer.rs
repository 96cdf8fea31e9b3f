//! What a query gives.

use crate::histogram::FloatHistogram;
use crate::labels::Labels;
use std::sync::Arc;

/// The result of a query, and what there is to say about it.
#[derive(Debug, Clone)]
pub struct Answer {
    /// The result.
    pub value: Value,
    /// Each ends with its position in the expression, such as `(1:5)`. They are sorted, and not cut after ten.
    pub warnings: Vec<String>,
    /// Like warnings, for what is often intended.
    pub infos: Vec<String>,
    /// What it took.
    pub stats: Stats,
}

/// A result.
#[derive(Debug, Clone)]
pub enum Value {
    /// A number, from an instant query.
    Scalar(Point<f64>),
    /// Text, from an instant query.
    String(Point<String>),
    /// Series with one point each, from an instant query.
    Vector(Vec<Series>),
    /// Series with at least one point each, in order of their labels.
    Matrix(Vec<Series>),
}

impl Answer {
    /// The memory that the result takes, which is often far less than the evaluation took.
    pub fn bytes(&self) -> usize {
        let of_series = |Series { labels, floats, histograms }: &Series| {
            let points = (floats.capacity() + histograms.capacity()) * size_of::<Point<f64>>();
            labels.bytes() + points + histograms.iter().map(|point| point.value.bytes()).sum::<usize>()
        };
        let bytes = match &self.value {
            Value::Scalar(_) | Value::String(_) => 0,
            Value::Vector(all) | Value::Matrix(all) => {
                all.capacity() * size_of::<Series>() + all.iter().map(of_series).sum::<usize>()
            }
        };
        // That counts a histogram once for each step that shares it.
        bytes.min(self.stats.peak_bytes)
    }
}

/// A value at a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point<T> {
    /// Milliseconds since the Unix epoch.
    pub time_ms: i64,
    /// The value.
    pub value: T,
}

/// One series of a result. No time has both a float and a histogram.
#[derive(Debug, Clone, Default)]
pub struct Series {
    /// Its labels.
    pub labels: Labels,
    /// In time order.
    pub floats: Vec<Point<f64>>,
    /// In time order.
    pub histograms: Vec<Point<Arc<FloatHistogram>>>,
}

/// What a query took. A histogram counts as one sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stats {
    /// The samples that the steps worked on. One that lies in the windows of three steps counts three times.
    pub queryable_samples: u64,
    /// The samples that came from storage.
    pub samples_read: u64,
    /// The most memory that the evaluator held at once.
    pub peak_bytes: usize,
}
