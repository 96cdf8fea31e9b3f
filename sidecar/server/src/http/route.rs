//! The table of routes: path, role and form of errors.

use crate::tokens::Role;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Write,
    Read,
    Query,
    QueryRange,
    FormatQuery,
    ParseQuery,
    Federate,
    SearchMetricNames,
    SearchLabelNames,
    SearchLabelValues,
    Features,
    Rules,
    Alerts,
    LabelsJson,
    LabelValues,
    Series,
    Metadata,
    Exemplars,
    TsdbStatus,
    BuildInfo,
    Index,
    /// What the status page loads.
    Page,
    Flush,
    Snapshot,
    DeleteSeries,
    CleanTombstones,
    AcknowledgeDamage,
    ApplyRetention,
    Healthy,
    Ready,
    Status,
    Metrics,
    /// Any other path.
    Unknown,
}

impl Route {
    pub(super) const ALL: [Self; Self::Unknown as usize + 1] = [
        Self::Write,
        Self::Read,
        Self::Query,
        Self::QueryRange,
        Self::FormatQuery,
        Self::ParseQuery,
        Self::Federate,
        Self::SearchMetricNames,
        Self::SearchLabelNames,
        Self::SearchLabelValues,
        Self::Features,
        Self::Rules,
        Self::Alerts,
        Self::LabelsJson,
        Self::LabelValues,
        Self::Series,
        Self::Metadata,
        Self::Exemplars,
        Self::TsdbStatus,
        Self::BuildInfo,
        Self::Index,
        Self::Page,
        Self::Flush,
        Self::Snapshot,
        Self::DeleteSeries,
        Self::CleanTombstones,
        Self::AcknowledgeDamage,
        Self::ApplyRetention,
        Self::Healthy,
        Self::Ready,
        Self::Status,
        Self::Metrics,
        Self::Unknown,
    ];

    /// The router's pattern, which is also the value of the `route` label.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Write => "/api/v1/write",
            Self::Read => "/api/v1/read",
            Self::Query => "/api/v1/query",
            Self::QueryRange => "/api/v1/query_range",
            Self::FormatQuery => "/api/v1/format_query",
            Self::ParseQuery => "/api/v1/parse_query",
            Self::Federate => "/federate",
            Self::SearchMetricNames => "/api/v1/search/metric_names",
            Self::SearchLabelNames => "/api/v1/search/label_names",
            Self::SearchLabelValues => "/api/v1/search/label_values",
            Self::Features => "/api/v1/features",
            Self::Rules => "/api/v1/rules",
            Self::Alerts => "/api/v1/alerts",
            Self::LabelsJson => "/api/v1/labels",
            Self::LabelValues => "/api/v1/label/{name}/values",
            Self::Series => "/api/v1/series",
            Self::Metadata => "/api/v1/metadata",
            Self::Exemplars => "/api/v1/query_exemplars",
            Self::TsdbStatus => "/api/v1/status/tsdb",
            Self::BuildInfo => "/api/v1/status/buildinfo",
            Self::Index => "/",
            Self::Page => "/page/{part}",
            Self::Flush => "/api/v1/admin/flush",
            Self::Snapshot => "/api/v1/admin/tsdb/snapshot",
            Self::DeleteSeries => "/api/v1/admin/tsdb/delete_series",
            Self::CleanTombstones => "/api/v1/admin/tsdb/clean_tombstones",
            Self::AcknowledgeDamage => "/api/v1/admin/damage/acknowledge",
            Self::ApplyRetention => "/api/v1/admin/retention/apply",
            Self::Healthy => "/-/healthy",
            Self::Ready => "/-/ready",
            Self::Status => "/-/status",
            Self::Metrics => "/metrics",
            Self::Unknown => "unknown",
        }
    }

    /// The token that opens it. A route without one is also served on the operations port.
    pub(super) fn role(self) -> Option<Role> {
        match self {
            Self::Write => Some(Role::Write),
            Self::Read | Self::LabelsJson | Self::LabelValues | Self::Series | Self::Metadata => Some(Role::Read),
            Self::Query | Self::QueryRange | Self::FormatQuery | Self::ParseQuery | Self::Federate => Some(Role::Read),
            Self::SearchMetricNames | Self::SearchLabelNames | Self::SearchLabelValues => Some(Role::Read),
            Self::Features | Self::Rules | Self::Alerts => Some(Role::Read),
            Self::Exemplars | Self::TsdbStatus | Self::BuildInfo | Self::Index | Self::Page => Some(Role::Read),
            Self::Flush | Self::Snapshot | Self::DeleteSeries | Self::CleanTombstones | Self::AcknowledgeDamage => {
                Some(Role::Admin)
            }
            Self::ApplyRetention => Some(Role::Admin),
            Self::Healthy | Self::Ready | Self::Status | Self::Metrics | Self::Unknown => None,
        }
    }

    /// Whether errors come in the JSON envelope of Prometheus's API, and not as plain text.
    pub(super) fn answers_json(self) -> bool {
        self.role().is_some() && !matches!(self, Self::Write | Self::Read | Self::Federate | Self::Index)
    }
}

/// The patterns of the routes that a token opens.
#[cfg(test)]
pub(crate) fn guarded_paths() -> impl Iterator<Item = &'static str> {
    Route::ALL.into_iter().filter(|route| route.role().is_some()).map(Route::path)
}
