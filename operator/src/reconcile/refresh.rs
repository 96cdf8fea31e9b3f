//! Makes the kubelet deliver a changed ConfigMap or Secret now, instead of in a minute or so.
//!
//! The kubelet rewrites a pod's files whenever the pod changes, so the pod is annotated. It may see the annotation
//! before it sees the new content, so the pod is annotated twice, and a few more times while it reports old settings.

use jiff::Timestamp;

use super::pods::StorePod;

const PAUSE_MS: u64 = 2000;
const MIN_ATTEMPTS: u32 = 2;
const MAX_ATTEMPTS: u32 = 5;

#[derive(Debug, PartialEq)]
pub enum RefreshStep {
    /// Set the refresh annotation to this: the files' revision, the attempt and the time.
    Annotate(String),
    Wait,
    Done,
}

/// `behind` says whether the pod reports older settings or tokens.
pub fn next_step(pod: &StorePod, files_revision: &str, behind: bool, now: Timestamp) -> RefreshStep {
    if pod.address.is_none() {
        return RefreshStep::Done;
    }
    let earlier = pod.refresh.as_deref().and_then(|value| {
        let (attempts, time_ms) = value.strip_prefix(files_revision)?.strip_prefix('/')?.split_once('/')?;
        Some((attempts.parse().ok()?, time_ms.parse().ok()?))
    });
    let (attempts, last_ms): (u32, i64) = earlier.unwrap_or_default();
    if attempts >= if behind { MAX_ATTEMPTS } else { MIN_ATTEMPTS } {
        RefreshStep::Done
    } else if now.as_millisecond().abs_diff(last_ms) < PAUSE_MS {
        RefreshStep::Wait
    } else {
        RefreshStep::Annotate(format!("{files_revision}/{}/{}", attempts + 1, now.as_millisecond()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which the pod is annotated, over a minute.
    fn attempts(behind: bool, refresh: Option<&str>) -> Vec<i64> {
        let mut pod = StorePod {
            address: "10.0.0.1:9202".parse().ok(),
            refresh: refresh.map(str::to_owned),
            ..StorePod::default()
        };
        let annotated =
            |second: &i64| match next_step(&pod, "files", behind, Timestamp::from_second(1000 + second).unwrap()) {
                RefreshStep::Annotate(value) => {
                    pod.refresh = Some(value);
                    true
                }
                _ => false,
            };
        (0..60).filter(annotated).collect()
    }

    #[test]
    fn each_change_of_files_is_announced_twice() {
        assert_eq!(attempts(false, Some("older/2/1000000")), [0, 2]);
        assert_eq!(attempts(false, Some("files/2/1000000")), [0; 0]);
    }

    #[test]
    fn a_pod_that_stays_behind_is_not_annotated_for_ever() {
        assert_eq!(attempts(true, None), [0, 2, 4, 6, 8]);
    }
}
