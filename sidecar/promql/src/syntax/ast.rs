//! The syntax tree. The parser has checked its types, so an evaluator need not.

use super::Function;
use tenantstore_matcher::Matcher;

/// A stretch of the expression's text, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// The byte after the last.
    pub end: usize,
}

/// What an expression evaluates to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    /// One number.
    Scalar,
    /// Series with one sample each: an instant vector.
    Vector,
    /// Series with a window of samples each: a range vector.
    Matrix,
    /// Text.
    String,
}

/// An expression, and where it stands in the text.
#[derive(Debug, Clone)]
pub struct Expr {
    /// What it is.
    pub kind: ExprKind,
    /// The same stretch that Prometheus gives this node, since warnings quote its start.
    pub span: Span,
}

/// The kinds of expression.
#[derive(Debug, Clone)]
pub enum ExprKind {
    /// A number. A sign before it is part of it.
    Number(Number),
    /// A string, without its quotes and escapes.
    String(String),
    /// `(a)`
    Paren(Box<Expr>),
    /// `-a` or `+a`
    Unary(Sign, Box<Expr>),
    /// `a + b`
    Binary(Box<Binary>),
    /// `sum by (job) (a)`
    Aggregate(Box<Aggregate>),
    /// `rate(a[5m])`
    Call(Function, Vec<Expr>),
    /// `a{job="x"}`, or with a range `a{job="x"}[5m]`
    Selector(Box<Selector>),
    /// `(a + b)[1h:1m]`
    Subquery(Box<Subquery>),
}

/// A number as it was written.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    /// For a duration, its seconds.
    pub value: f64,
    /// Whether it was written like `5m`.
    pub is_duration: bool,
}

/// A unary operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// `+`
    Plus,
    /// `-`
    Minus,
}

/// A binary operation.
#[derive(Debug, Clone)]
pub struct Binary {
    /// The operator.
    pub op: BinaryOp,
    /// The left operand.
    pub left: Expr,
    /// The right operand.
    pub right: Expr,
    /// `bool`: a comparison gives 0 or 1, and filters nothing.
    pub returns_bool: bool,
    /// How series are paired. It is present exactly when both operands are vectors.
    pub matching: Option<Matching>,
}

/// A binary operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the operator of its name")]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Atan2,
    Equal,
    NotEqual,
    Greater,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    /// `</` keeps the observations of a histogram up to a bound.
    TrimUpper,
    /// `>/` keeps those above a bound.
    TrimLower,
    And,
    Or,
    Unless,
}

/// How a binary operation pairs the series of two vectors.
#[derive(Debug, Clone, Default)]
pub struct Matching {
    /// How many series of each side may share a match.
    pub cardinality: Cardinality,
    /// Whether `labels` come from `on`, rather than from `ignoring`.
    pub is_on: bool,
    /// As written.
    pub labels: Vec<String>,
    /// The labels of `group_left` or `group_right`, as written.
    pub included: Vec<String>,
    /// What stands in for a missing left operand.
    pub fill_left: Option<f64>,
    /// What stands in for a missing right operand.
    pub fill_right: Option<f64>,
}

/// How many series of each side may share a match.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Cardinality {
    /// The default for arithmetic and comparisons.
    #[default]
    OneToOne,
    /// `group_left`
    ManyToOne,
    /// `group_right`
    OneToMany,
    /// `and`, `or` and `unless`
    ManyToMany,
}

/// An aggregation.
#[derive(Debug, Clone)]
pub struct Aggregate {
    /// The operator.
    pub op: Aggregator,
    /// The first argument of an operator that takes two.
    pub parameter: Option<Expr>,
    /// The vector.
    pub input: Expr,
    /// Whether `labels` come from `without`, rather than from `by`.
    pub is_without: bool,
    /// As written.
    pub labels: Vec<String>,
}

/// An aggregation operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the operator of its name")]
pub enum Aggregator {
    Sum,
    Avg,
    Min,
    Max,
    Count,
    Group,
    Stddev,
    Stdvar,
    Quantile,
    CountValues,
    Topk,
    Bottomk,
    Limitk,
    LimitRatio,
}

/// A selector of an instant vector or a range vector.
#[derive(Debug, Clone)]
pub struct Selector {
    /// The metric name, if it stands before the braces.
    pub name: Option<String>,
    /// Those in the braces as written, and then one for `name`.
    pub matchers: Vec<Matcher>,
    /// The length of the window, for a range vector.
    pub range: Option<Duration>,
    /// `offset` and `@`.
    pub shift: Shift,
    /// `anchored` or `smoothed`.
    pub extension: Option<Extension>,
}

/// How a selector treats the edges of its window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extension {
    /// An edge takes the value of the last sample before it.
    Anchored,
    /// An edge takes a value between those of the samples around it.
    Smoothed,
}

/// An instant vector, evaluated at each step of a window.
#[derive(Debug, Clone)]
pub struct Subquery {
    /// What is evaluated.
    pub input: Expr,
    /// The length of the window.
    pub range: Duration,
    /// The distance between the steps, if it is given.
    pub step: Option<Duration>,
    /// `offset` and `@`.
    pub shift: Shift,
}

/// The modifiers that move the time at which something is evaluated.
#[derive(Debug, Clone, Default)]
pub struct Shift {
    /// `offset`
    pub offset: Option<Duration>,
    /// `@`
    pub at: Option<At>,
}

/// The argument of `@`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    /// Milliseconds since the Unix epoch.
    Time(i64),
    /// `start()`
    Start,
    /// `end()`
    End,
}

/// A length of time, which may be computed from the query's step and range.
#[derive(Debug, Clone)]
pub struct Duration {
    /// What it is.
    pub kind: DurationKind,
    /// Where it stands.
    pub span: Span,
}

/// The kinds of duration expression.
#[derive(Debug, Clone)]
pub enum DurationKind {
    /// Seconds.
    Number(Number),
    /// `step()`
    Step,
    /// `range()`
    Range,
    /// `(a)`
    Paren(Box<Duration>),
    /// `-a` or `+a`
    Unary(Sign, Box<Duration>),
    /// Arithmetic, from [`BinaryOp::Add`] to [`BinaryOp::Power`].
    Binary(BinaryOp, Box<Duration>, Box<Duration>),
    /// `min_of(a, b)`
    Min(Box<Duration>, Box<Duration>),
    /// `max_of(a, b)`
    Max(Box<Duration>, Box<Duration>),
}

impl Expr {
    /// What it evaluates to.
    pub fn value_type(&self) -> ValueType {
        match &self.kind {
            ExprKind::Number(_) => ValueType::Scalar,
            ExprKind::String(_) => ValueType::String,
            ExprKind::Paren(inner) | ExprKind::Unary(_, inner) => inner.value_type(),
            ExprKind::Binary(binary) if binary.matching.is_some() => ValueType::Vector,
            ExprKind::Binary(binary) => match binary.right.value_type() {
                ValueType::Scalar => binary.left.value_type(),
                _ => ValueType::Vector,
            },
            ExprKind::Aggregate(_) => ValueType::Vector,
            ExprKind::Call(function, _) => function.signature().returns,
            ExprKind::Selector(selector) if selector.range.is_none() => ValueType::Vector,
            ExprKind::Selector(_) | ExprKind::Subquery(_) => ValueType::Matrix,
        }
    }

    /// What is left without the parentheses around it.
    pub fn without_parens(&self) -> &Self {
        match &self.kind {
            ExprKind::Paren(inner) => inner.without_parens(),
            _ => self,
        }
    }

    /// Its operands or arguments, in the order of the text.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Selector(_) => Vec::new(),
            ExprKind::Paren(inner) | ExprKind::Unary(_, inner) => vec![inner],
            ExprKind::Binary(binary) => vec![&binary.left, &binary.right],
            ExprKind::Aggregate(aggregate) => aggregate.parameter.iter().chain([&aggregate.input]).collect(),
            ExprKind::Call(_, arguments) => arguments.iter().collect(),
            ExprKind::Subquery(subquery) => vec![&subquery.input],
        }
    }
}
