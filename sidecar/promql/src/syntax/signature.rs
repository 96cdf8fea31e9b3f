//! The name of each function, and the types that it takes and gives.

use super::Function::{self, Date, Math, Statistic, Window};
use super::{DateFunction, HistogramStatistic, MathFunction, ValueType, WindowFunction};

/// What a function takes and gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signature {
    /// The types of its arguments.
    pub arguments: &'static [ValueType],
    /// As in Prometheus's API: unless it is 0, the last argument is optional, and may stand up to so many times, or
    /// any number of times if it is -1.
    pub variadic: i32,
    /// The type of its result.
    pub returns: ValueType,
    /// Whether it needs [`Features::experimental_functions`](super::Features::experimental_functions).
    pub is_experimental: bool,
}

/// Sorted by name.
const NAMES: [(&str, Function); 90] = [
    ("abs", Math(MathFunction::Abs)),
    ("absent", Function::Absent),
    ("absent_over_time", Function::AbsentOverTime),
    ("acos", Math(MathFunction::Acos)),
    ("acosh", Math(MathFunction::Acosh)),
    ("asin", Math(MathFunction::Asin)),
    ("asinh", Math(MathFunction::Asinh)),
    ("atan", Math(MathFunction::Atan)),
    ("atanh", Math(MathFunction::Atanh)),
    ("avg_over_time", Window(WindowFunction::AvgOverTime)),
    ("ceil", Math(MathFunction::Ceil)),
    ("changes", Window(WindowFunction::Changes)),
    ("clamp", Function::Clamp),
    ("clamp_max", Function::ClampMax),
    ("clamp_min", Function::ClampMin),
    ("cos", Math(MathFunction::Cos)),
    ("cosh", Math(MathFunction::Cosh)),
    ("count_over_time", Window(WindowFunction::CountOverTime)),
    ("day_of_month", Date(DateFunction::DayOfMonth)),
    ("day_of_week", Date(DateFunction::DayOfWeek)),
    ("day_of_year", Date(DateFunction::DayOfYear)),
    ("days_in_month", Date(DateFunction::DaysInMonth)),
    ("deg", Math(MathFunction::Deg)),
    ("delta", Window(WindowFunction::Delta)),
    ("deriv", Window(WindowFunction::Deriv)),
    ("double_exponential_smoothing", Window(WindowFunction::DoubleExponentialSmoothing)),
    ("end", Function::End),
    ("exp", Math(MathFunction::Exp)),
    ("first_over_time", Window(WindowFunction::FirstOverTime)),
    ("floor", Math(MathFunction::Floor)),
    ("histogram_avg", Statistic(HistogramStatistic::Avg)),
    ("histogram_count", Statistic(HistogramStatistic::Count)),
    ("histogram_fraction", Function::HistogramFraction),
    ("histogram_quantile", Function::HistogramQuantile),
    ("histogram_quantiles", Function::HistogramQuantiles),
    ("histogram_stddev", Statistic(HistogramStatistic::Stddev)),
    ("histogram_stdvar", Statistic(HistogramStatistic::Stdvar)),
    ("histogram_sum", Statistic(HistogramStatistic::Sum)),
    ("hour", Date(DateFunction::Hour)),
    ("idelta", Window(WindowFunction::Idelta)),
    ("increase", Window(WindowFunction::Increase)),
    ("info", Function::Info),
    ("irate", Window(WindowFunction::Irate)),
    ("label_join", Function::LabelJoin),
    ("label_replace", Function::LabelReplace),
    ("last_over_time", Window(WindowFunction::LastOverTime)),
    ("ln", Math(MathFunction::Ln)),
    ("log10", Math(MathFunction::Log10)),
    ("log2", Math(MathFunction::Log2)),
    ("mad_over_time", Window(WindowFunction::MadOverTime)),
    ("max_of", Function::MaxOf),
    ("max_over_time", Window(WindowFunction::MaxOverTime)),
    ("min_of", Function::MinOf),
    ("min_over_time", Window(WindowFunction::MinOverTime)),
    ("minute", Date(DateFunction::Minute)),
    ("month", Date(DateFunction::Month)),
    ("pi", Function::Pi),
    ("predict_linear", Window(WindowFunction::PredictLinear)),
    ("present_over_time", Window(WindowFunction::PresentOverTime)),
    ("quantile_over_time", Window(WindowFunction::QuantileOverTime)),
    ("rad", Math(MathFunction::Rad)),
    ("range", Function::Range),
    ("rate", Window(WindowFunction::Rate)),
    ("resets", Window(WindowFunction::Resets)),
    ("round", Function::Round),
    ("scalar", Function::Scalar),
    ("sgn", Math(MathFunction::Sgn)),
    ("sin", Math(MathFunction::Sin)),
    ("sinh", Math(MathFunction::Sinh)),
    ("sort", Function::Sort),
    ("sort_by_label", Function::SortByLabel),
    ("sort_by_label_desc", Function::SortByLabelDesc),
    ("sort_desc", Function::SortDesc),
    ("sqrt", Math(MathFunction::Sqrt)),
    ("start", Function::Start),
    ("start_timestamp", Function::StartTimestamp),
    ("stddev_over_time", Window(WindowFunction::StddevOverTime)),
    ("stdvar_over_time", Window(WindowFunction::StdvarOverTime)),
    ("step", Function::Step),
    ("sum_over_time", Window(WindowFunction::SumOverTime)),
    ("tan", Math(MathFunction::Tan)),
    ("tanh", Math(MathFunction::Tanh)),
    ("time", Function::Time),
    ("timestamp", Function::Timestamp),
    ("ts_of_first_over_time", Window(WindowFunction::TsOfFirstOverTime)),
    ("ts_of_last_over_time", Window(WindowFunction::TsOfLastOverTime)),
    ("ts_of_max_over_time", Window(WindowFunction::TsOfMaxOverTime)),
    ("ts_of_min_over_time", Window(WindowFunction::TsOfMinOverTime)),
    ("vector", Function::Vector),
    ("year", Date(DateFunction::Year)),
];

impl Function {
    /// Every function, in the order of their names.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().map(|&(_, function)| function)
    }

    /// The function of this name, in which case matters.
    pub fn from_name(name: &str) -> Option<Self> {
        NAMES.binary_search_by_key(&name, |&(name, _)| name).ok().map(|place| NAMES[place].1)
    }

    /// How it is written.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, function)| *function == self).map_or("", |&(name, _)| name)
    }

    /// What it takes and gives.
    pub fn signature(self) -> Signature {
        use ValueType::{Matrix, Scalar, String, Vector};
        let (arguments, variadic): (&[ValueType], _) = match self {
            Self::End | Self::Pi | Self::Range | Self::Start | Self::Step | Self::Time => (&[], 0),
            Self::Vector => (&[Scalar], 0),
            Self::MaxOf | Self::MinOf => (&[Scalar, Scalar], 0),
            Math(_) | Statistic(_) | Self::Absent | Self::Scalar | Self::Sort | Self::SortDesc => (&[Vector], 0),
            Self::StartTimestamp | Self::Timestamp => (&[Vector], 0),
            Date(_) => (&[Vector], 1),
            Self::Clamp => (&[Vector, Scalar, Scalar], 0),
            Self::ClampMax | Self::ClampMin => (&[Vector, Scalar], 0),
            Self::Round => (&[Vector, Scalar], 1),
            Self::HistogramFraction => (&[Scalar, Scalar, Vector], 0),
            Self::HistogramQuantile => (&[Scalar, Vector], 0),
            Self::HistogramQuantiles => (&[Vector, String, Scalar, Scalar], 9),
            Self::Info => (&[Vector, Vector], 1),
            Self::LabelJoin => (&[Vector, String, String, String], -1),
            Self::LabelReplace => (&[Vector, String, String, String, String], 0),
            Self::SortByLabel | Self::SortByLabelDesc => (&[Vector, String], -1),
            Window(WindowFunction::DoubleExponentialSmoothing) => (&[Matrix, Scalar, Scalar], 0),
            Window(WindowFunction::PredictLinear) => (&[Matrix, Scalar], 0),
            Window(WindowFunction::QuantileOverTime) => (&[Scalar, Matrix], 0),
            Window(_) | Self::AbsentOverTime => (&[Matrix], 0),
        };
        let is_scalar = arguments.is_empty() || matches!(self, Self::MaxOf | Self::MinOf | Self::Scalar);
        let returns = if is_scalar { Scalar } else { Vector };
        Signature { arguments, variadic, returns, is_experimental: self.is_experimental() }
    }

    fn is_experimental(self) -> bool {
        use Function::*;
        use WindowFunction::*;
        matches!(self, End | Range | Start | Step | MaxOf | MinOf | StartTimestamp)
            || matches!(self, HistogramQuantiles | Info | SortByLabel | SortByLabelDesc)
            || matches!(self, Window(DoubleExponentialSmoothing | MadOverTime))
            || matches!(self, Window(TsOfFirstOverTime | TsOfLastOverTime | TsOfMaxOverTime | TsOfMinOverTime))
    }
}
