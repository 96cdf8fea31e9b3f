//! The names and properties of operators, modifiers and types.

use super::{Aggregator, BinaryOp, Duration, DurationKind, Extension, Number, Sign, ValueType};

impl ValueType {
    /// As in the HTTP API: `scalar`, `vector`, `matrix` or `string`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Vector => "vector",
            Self::Matrix => "matrix",
            Self::String => "string",
        }
    }

    /// As in messages, which speak of an `instant vector` and a `range vector`.
    pub fn description(self) -> &'static str {
        match self {
            Self::Vector => "instant vector",
            Self::Matrix => "range vector",
            Self::Scalar | Self::String => self.name(),
        }
    }
}

impl Sign {
    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Plus => "+",
            Self::Minus => "-",
        }
    }

    pub(super) fn apply(self, value: f64) -> f64 {
        if self == Self::Minus { -value } else { value }
    }
}

impl BinaryOp {
    /// Every operator. One whose symbol starts another's comes after it.
    pub const ALL: [Self; 18] = {
        use BinaryOp::*;
        [
            Add,
            Subtract,
            Multiply,
            Divide,
            Modulo,
            Power,
            Atan2,
            Equal,
            NotEqual,
            GreaterOrEqual,
            LessOrEqual,
            TrimUpper,
            TrimLower,
            Greater,
            Less,
            And,
            Or,
            Unless,
        ]
    };

    /// How it is written.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
            Self::Power => "^",
            Self::Atan2 => "atan2",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Greater => ">",
            Self::Less => "<",
            Self::GreaterOrEqual => ">=",
            Self::LessOrEqual => "<=",
            Self::TrimUpper => "</",
            Self::TrimLower => ">/",
            Self::And => "and",
            Self::Or => "or",
            Self::Unless => "unless",
        }
    }

    /// Whether it may take `bool`. The trim operators may not.
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal | Self::NotEqual | Self::Greater | Self::Less | Self::GreaterOrEqual | Self::LessOrEqual
        )
    }

    /// Whether it is `and`, `or` or `unless`.
    pub fn is_set_operator(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Unless)
    }

    /// Whether durations have it too.
    pub(super) fn is_for_durations(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Modulo | Self::Power)
    }

    /// A higher one binds tighter.
    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::Or => 1,
            Self::And | Self::Unless => 2,
            Self::Add | Self::Subtract => 4,
            Self::Multiply | Self::Divide | Self::Modulo | Self::Atan2 => 5,
            Self::Power => 6,
            _ => 3,
        }
    }

    /// The lowest precedence within its right operand. Only `^` groups to the right.
    pub(super) fn right_precedence(self) -> u8 {
        self.precedence() + u8::from(self != Self::Power)
    }
}

impl Aggregator {
    /// Every aggregation operator.
    pub const ALL: [Self; 14] = {
        use Aggregator::*;
        [Sum, Avg, Min, Max, Count, Group, Stddev, Stdvar, Quantile, CountValues, Topk, Bottomk, Limitk, LimitRatio]
    };

    /// How it is written.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Count => "count",
            Self::Group => "group",
            Self::Stddev => "stddev",
            Self::Stdvar => "stdvar",
            Self::Quantile => "quantile",
            Self::CountValues => "count_values",
            Self::Topk => "topk",
            Self::Bottomk => "bottomk",
            Self::Limitk => "limitk",
            Self::LimitRatio => "limit_ratio",
        }
    }

    /// The type of the argument before the vector, if it takes one.
    pub fn parameter(self) -> Option<ValueType> {
        match self {
            Self::Quantile | Self::Topk | Self::Bottomk | Self::Limitk | Self::LimitRatio => Some(ValueType::Scalar),
            Self::CountValues => Some(ValueType::String),
            _ => None,
        }
    }

    /// Whether it needs [`Features::experimental_functions`](super::Features::experimental_functions).
    pub fn is_experimental(self) -> bool {
        matches!(self, Self::Limitk | Self::LimitRatio)
    }
}

impl Extension {
    /// How it is written.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anchored => "anchored",
            Self::Smoothed => "smoothed",
        }
    }
}

impl Number {
    /// Its whole milliseconds as a range, a step or an offset.
    pub fn milliseconds(self) -> i64 {
        if self.is_duration { (self.value * 1e3).round() as i64 } else { (self.value * 1e9).round() as i64 / 1_000_000 }
    }
}

impl Duration {
    /// The number, if it is no more than that.
    pub fn literal(&self) -> Option<Number> {
        if let DurationKind::Number(number) = self.kind { Some(number) } else { None }
    }
}
