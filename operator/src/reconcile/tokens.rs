//! Tells when new tokens may be published. A sender that got one before its pod did would lose its samples to a 401.

use jiff::{SignedDuration, Timestamp};

use super::pods::StorePod;

/// The kubelet's periodic sync delivers a changed Secret within this time, even to a pod that cannot confirm it.
const DELIVERY_TIME: SignedDuration = SignedDuration::from_mins(2);

/// Whether a running pod may lack the token files of `revision`.
pub fn is_behind(pod: &StorePod, revision: Timestamp, now: Timestamp) -> bool {
    match pod.report.as_ref().and_then(|report| report.token_revision.as_deref()) {
        Some(reported) => reported.parse().ok() != Some(revision),
        None => pod.address.is_some() && now.duration_since(revision) < DELIVERY_TIME,
    }
}

#[cfg(test)]
mod tests {
    use tenantstore_crds::StoreStatus;

    use super::*;

    #[test]
    fn a_pod_is_waited_for_while_it_reports_other_tokens_and_a_silent_one_for_a_bounded_time() {
        let revision = Timestamp::new(1000, 123).unwrap();
        let behind = |pod: &StorePod| {
            [1, 121].map(|seconds| is_behind(pod, revision, revision + SignedDuration::from_secs(seconds)))
        };
        let silent = StorePod { address: "10.0.0.1:9202".parse().ok(), ..StorePod::default() };
        let reporting = |time: Timestamp| StorePod {
            report: Some(StoreStatus { token_revision: Some(time.to_string()), ..StoreStatus::default() }),
            ..silent.clone()
        };
        assert_eq!(behind(&reporting(revision)), [false, false]);
        assert_eq!(behind(&reporting(Timestamp::UNIX_EPOCH)), [true, true]);
        assert_eq!(behind(&silent), [true, false]);
        assert_eq!(behind(&StorePod::default()), [false, false]);
    }
}
