//! What an operator makes of two samples.

use crate::eval::annotations::{Note, Notes, Operation};
use crate::eval::row::{ABSENT, Row, Sample, SharedHistogram, is_present};
use crate::histogram::{Combination, FloatHistogram, Keep};
use crate::syntax::{Binary, BinaryOp};

/// An arithmetic operator or a comparison, between a vector and something else.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Operator {
    op: BinaryOp,
    returns_bool: bool,
    /// Whether the series whose labels the result takes is the right operand.
    is_swapped: bool,
    /// Whether a comparison gives the right operand's value, as it does after a scalar.
    keeps_right: bool,
}

impl Operator {
    pub(crate) fn new(binary: &Binary, is_swapped: bool) -> Self {
        let keeps_right = is_swapped && binary.matching.is_none();
        Self { op: binary.op, returns_bool: binary.returns_bool, is_swapped, keeps_right }
    }

    /// Whether the result no longer measures what its series did.
    pub(crate) fn drops_name(self) -> bool {
        self.returns_bool || !(self.op.is_comparison() || matches!(self.op, BinaryOp::TrimUpper | BinaryOp::TrimLower))
    }

    /// Combines each float of `own` with the one of `other` at its step. The operator is no trim.
    pub(crate) fn on_floats(self, own: &mut [f64], other: &[f64]) {
        match self.op {
            BinaryOp::Add => self.each(own, other, |a, b| a + b),
            BinaryOp::Subtract => self.each(own, other, |a, b| a - b),
            BinaryOp::Multiply => self.each(own, other, |a, b| a * b),
            BinaryOp::Divide => self.each(own, other, |a, b| a / b),
            BinaryOp::Modulo => self.each(own, other, |a, b| a % b),
            BinaryOp::Power => self.each(own, other, f64::powf),
            BinaryOp::Atan2 => self.each(own, other, f64::atan2),
            BinaryOp::Equal => self.compare(own, other, |a, b| a == b),
            BinaryOp::NotEqual => self.compare(own, other, |a, b| a != b),
            BinaryOp::Greater => self.compare(own, other, |a, b| a > b),
            BinaryOp::Less => self.compare(own, other, |a, b| a < b),
            BinaryOp::GreaterOrEqual => self.compare(own, other, |a, b| a >= b),
            BinaryOp::LessOrEqual => self.compare(own, other, |a, b| a <= b),
            BinaryOp::TrimUpper | BinaryOp::TrimLower | BinaryOp::And | BinaryOp::Or | BinaryOp::Unless => {
                unreachable!("{:?} does not work on two floats", self.op)
            }
        }
    }

    #[inline]
    fn each(self, own: &mut [f64], other: &[f64], apply: impl Fn(f64, f64) -> f64) {
        for (own, &other) in own.iter_mut().zip(other) {
            let (left, right) = if self.is_swapped { (other, *own) } else { (*own, other) };
            *own = if is_present(left) && is_present(right) { apply(left, right) } else { ABSENT };
        }
    }

    #[inline]
    fn compare(self, own: &mut [f64], other: &[f64], holds: impl Fn(f64, f64) -> bool) {
        self.each(own, other, |left, right| match holds(left, right) {
            holds if self.returns_bool => f64::from(holds),
            true if self.keeps_right => right,
            true => left,
            false => ABSENT,
        });
    }

    pub(crate) fn is_trim(self) -> bool {
        matches!(self.op, BinaryOp::TrimUpper | BinaryOp::TrimLower)
    }

    /// Whether it works on operands of these types, even if it then filters them out.
    pub(crate) fn accepts(self, own: &Sample, other: &Sample) -> bool {
        use BinaryOp::*;
        match if self.is_swapped { (other, own) } else { (own, other) } {
            (Sample::Float(_), Sample::Float(_)) => !self.is_trim(),
            (Sample::Float(_), Sample::Histogram(_)) => self.op == Multiply,
            (Sample::Histogram(_), Sample::Float(_)) => matches!(self.op, Multiply | Divide) || self.is_trim(),
            (Sample::Histogram(a), Sample::Histogram(b)) => {
                matches!(self.op, Equal | NotEqual)
                    || (matches!(self.op, Add | Subtract) && a.is_custom() == b.is_custom())
            }
        }
    }

    /// Combines each sample of `own` with the one that `other` gives for its step.
    pub(crate) fn on_samples(self, own: &mut Row, other: impl Fn(usize) -> Option<Sample>, notes: &mut Notes) {
        own.map_samples(|step, own| {
            let other = other(step)?;
            if let (&Sample::Float(own), &Sample::Float(other), false) = (&own, &other, self.is_trim()) {
                let mut result = [own];
                self.on_floats(&mut result, &[other]);
                return is_present(result[0]).then_some(Sample::Float(result[0]));
            }
            if self.is_swapped { self.on_histograms(other, own, notes) } else { self.on_histograms(own, other, notes) }
        });
    }

    fn on_histograms(self, left: Sample, right: Sample, notes: &mut Notes) -> Option<Sample> {
        use {BinaryOp::*, Sample::Float, Sample::Histogram};
        let owned = SharedHistogram::unwrap_or_clone;
        match (left, self.op, right) {
            (Histogram(histogram), Multiply, Float(factor)) | (Float(factor), Multiply, Histogram(histogram)) => {
                Some(owned(histogram).times(factor).compacted().into())
            }
            (Histogram(histogram), Divide, Float(divisor)) => {
                Some(owned(histogram).divided_by(divisor).compacted().into())
            }
            (Histogram(histogram), TrimUpper, Float(limit)) => Some(histogram.trimmed(limit, Keep::Below).into()),
            (Histogram(histogram), TrimLower, Float(limit)) => Some(histogram.trimmed(limit, Keep::Above).into()),
            (Histogram(left), Add | Subtract, Histogram(right)) => {
                self.add(owned(left), &right, notes).map(Sample::from)
            }
            (Histogram(left), Equal | NotEqual, Histogram(right)) => {
                let holds = left.same_value(&right) == (self.op == Equal);
                if self.returns_bool { Some(Float(holds.into())) } else { holds.then_some(Histogram(left)) }
            }
            (left, op, right) => {
                notes.add(Note::UnfitTypes(op, matches!(left, Histogram(_)), matches!(right, Histogram(_))));
                None
            }
        }
    }

    fn add(self, left: FloatHistogram, right: &FloatHistogram, notes: &mut Notes) -> Option<FloatHistogram> {
        let hints_collide = left.hints_collide(right);
        let (operation, outcome) = match self.op {
            BinaryOp::Add => (Operation::Addition, left.plus(right)),
            _ => (Operation::Subtraction, left.into_gauge().minus(right)),
        };
        let Combination { histogram, lost_bounds } =
            outcome.map_err(|_| notes.add(Note::MixedLayoutsInOperator(self.op))).ok()?;
        notes.add_if(hints_collide, Note::HintsCollide(operation));
        notes.add_if(lost_bounds && !hints_collide, Note::LostBounds(operation));
        // Prometheus gives no sample together with that warning.
        (!hints_collide).then(|| histogram.compacted())
    }
}
