//! Makes the kubelet deliver a changed ConfigMap or Secret now, instead of in a minute or so.
//!
//! The kubelet rewrites a pod's files whenever the pod changes, so the pod is annotated. It may see the annotation
//! before it sees the new content, so that is done twice, and a few more times while the pod reports old settings.

use jiff::Timestamp;

use super::pods::StorePod;

const PAUSE_MS: u64 = 2000;
const FEWEST_ATTEMPTS: u32 = 2;
const MOST_ATTEMPTS: u32 = 5;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Set the refresh annotation to this: the files' revision, the attempt and the time.
    Annotate(String),
    Wait,
    Done,
}

pub fn next_step(pod: &StorePod, files_revision: &str, config_revision: &str, now: Timestamp) -> Step {
    if pod.address.is_none() {
        return Step::Done;
    }
    let earlier = pod.refresh.as_deref().and_then(|value| {
        let (attempts, time_ms) = value.strip_prefix(files_revision)?.strip_prefix('/')?.split_once('/')?;
        Some((attempts.parse().ok()?, time_ms.parse().ok()?))
    });
    let (attempts, last_ms): (u32, i64) = earlier.unwrap_or_default();
    let behind = pod.report.as_ref().is_some_and(|report| report.revision.as_deref() != Some(config_revision));
    if attempts >= if behind { MOST_ATTEMPTS } else { FEWEST_ATTEMPTS } {
        Step::Done
    } else if now.as_millisecond().abs_diff(last_ms) < PAUSE_MS {
        Step::Wait
    } else {
        Step::Annotate(format!("{files_revision}/{}/{}", attempts + 1, now.as_millisecond()))
    }
}

#[cfg(test)]
mod tests {
    use tenantstore_crds::StoreStatus;

    use super::*;

    /// The seconds at which the pod is annotated, over a minute.
    fn attempts(reported: &str, refresh: Option<&str>) -> Vec<i64> {
        let mut pod = StorePod {
            address: "10.0.0.1:9202".parse().ok(),
            report: Some(StoreStatus { revision: Some(reported.into()), ..StoreStatus::default() }),
            refresh: refresh.map(str::to_owned),
            ..StorePod::default()
        };
        let annotated =
            |second: &i64| match next_step(&pod, "files", "new", Timestamp::from_second(1000 + second).unwrap()) {
                Step::Annotate(value) => {
                    pod.refresh = Some(value);
                    true
                }
                _ => false,
            };
        (0..60).filter(annotated).collect()
    }

    #[test]
    fn each_change_of_files_is_announced_twice() {
        assert_eq!(attempts("new", Some("older/2/1000000")), [0, 2]);
        assert_eq!(attempts("new", Some("files/2/1000000")), [0; 0]);
    }

    #[test]
    fn a_pod_that_stays_behind_is_not_annotated_for_ever() {
        assert_eq!(attempts("old", None), [0, 2, 4, 6, 8]);
    }
}
