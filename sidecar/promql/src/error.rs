//! Why a query fails.

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The expression cannot be evaluated at these times, whatever is stored. Prometheus calls that `bad_data`.
    #[error("{0}")]
    Invalid(String),
    /// The evaluation failed, for example on a match of many series to many. Prometheus calls that `execution`.
    #[error("{0}")]
    Execution(String),
    /// The [`Storage`](crate::Storage) failed, or stopped the query.
    #[error(transparent)]
    Storage(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn execution(message: impl ToString) -> Self {
        Self::Execution(message.to_string())
    }

    pub(crate) fn same_labels() -> Self {
        Self::execution("vector cannot contain metrics with the same labelset")
    }
}
