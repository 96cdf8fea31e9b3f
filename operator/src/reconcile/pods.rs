//! What Kubernetes says about a store's pods, and what the pods say about themselves.

use std::{net::SocketAddr, time::Duration};

use anyhow::{anyhow, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantstore_crds::{Mode, StoreStatus};
use tokio::net::TcpStream;

use super::volume::DataVolume;
use crate::{
    api::{Object, items, named},
    children::container,
    names::{
        CONTAINER, INJECT_LABEL, OPS_PORT, POD_REVISION_ANNOTATION, REFRESH_ANNOTATION, SHARD_LABEL,
        SPEC_REVISION_ANNOTATION,
    },
    store::Store,
    topology::Slot,
};

const REPORT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPORT_BYTES: usize = 1 << 20;
/// Longer than it takes to attach a volume and pull an image.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(5);
/// Kubernetes puts it on the pods of a StatefulSet.
const TEMPLATE_REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Debug, Clone, Default)]
pub struct StorePod {
    pub name: String,
    pub uid: Option<String>,
    /// Its place in a Standalone store.
    pub slot: Option<Slot>,
    /// Whether no StatefulSet owns it.
    pub orphaned: bool,
    /// Whether it has got as far as running a container.
    pub started: bool,
    /// Since when Kubernetes has counted the whole pod as ready.
    pub ready_since: Option<Timestamp>,
    /// The revision of its StatefulSet that it was made from.
    pub template_revision: Option<String>,
    /// False for a labelled pod that was created without the sidecar.
    pub has_store: bool,
    /// The kubelet's verdict on the store's container.
    pub container_ready: bool,
    /// Why the container does not run, if waiting will not help.
    pub failure: Option<&'static str>,
    pub pod_revision: Option<String>,
    pub spec_revision: Option<String>,
    /// See [`container::access_flags`].
    pub access_flags: Vec<String>,
    pub refresh: Option<String>,
    pub data_volume: DataVolume,
    /// The operations port, while the container runs.
    pub address: Option<SocketAddr>,
    /// `None` if the store does not run or did not answer.
    pub report: Option<StoreStatus>,
}

pub fn in_slot(pods: &[StorePod], slot: Slot) -> Option<&StorePod> {
    pods.iter().find(|pod| pod.slot == Some(slot))
}

/// Reduces a pod to the parts that [`StorePod::new`] reads. The rest, its environment included, is not ours to hold.
pub fn slim(pod: &mut Object) {
    pod.annotations_mut().retain(|name, _| {
        [POD_REVISION_ANNOTATION, SPEC_REVISION_ANNOTATION, REFRESH_ANNOTATION].contains(&name.as_str())
    });
    let (spec, status) = (&pod.data["spec"], &pod.data["status"]);
    let (containers, statuses) = match pod.labels().contains_key(SHARD_LABEL) {
        true => ("containers", "containerStatuses"),
        false => ("initContainers", "initContainerStatuses"),
    };
    let container = named(&spec[containers], CONTAINER);
    let container_status = named(&status[statuses], CONTAINER).unwrap_or(&Value::Null);
    let ready = items(&status["conditions"]).iter().find(|it| it["type"] == "Ready" && it["status"] == "True");
    // The store's container mounts its data first.
    let data_volume =
        container.and_then(|container| named(&spec["volumes"], container["volumeMounts"][0]["name"].as_str()?));
    pod.data = json!({
        "dataVolume": data_volume,
        "accessFlags": container.map(container::access_flags),
        "readySince": ready.map(|condition| &condition["lastTransitionTime"]),
        "phase": status["phase"],
        "ip": status["podIP"],
        "unschedulable": items(&status["conditions"]).iter().any(|condition| condition["reason"] == "Unschedulable"),
        "opsPort": container.and_then(|container| named(&container["ports"], OPS_PORT)).map(|port| &port["containerPort"]),
        "ready": container_status["ready"],
        "running": container_status["state"]["running"].is_object(),
        "waiting": container_status["state"]["waiting"]["reason"],
        "lastExit": container_status["lastState"]["terminated"]["reason"],
    });
}

impl StorePod {
    /// Takes a slimmed pod. Returns `None` for one that has ended, is ending, or merely shares the store's label.
    pub fn new(store: &Store, pod: &Object) -> Option<Self> {
        let facts = &pod.data;
        let ops_port = facts["opsPort"].as_u64().and_then(|port| u16::try_from(port).ok());
        let belongs = match store.spec.mode {
            Mode::Standalone => pod.labels().contains_key(SHARD_LABEL),
            Mode::Sidecar => ops_port.is_some() || pod.labels().contains_key(INJECT_LABEL),
        };
        let ended =
            pod.metadata.deletion_timestamp.is_some() || facts["phase"] == "Succeeded" || facts["phase"] == "Failed";
        let is_overdue =
            pod.creation_timestamp().is_some_and(|created| Timestamp::now().duration_since(created.0) > LONGEST_START);
        // A failure goes by one text while the kubelet alternates between its reasons, so the status stays still.
        let failure = match facts["waiting"].as_str() {
            Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
                Some("cannot pull its image")
            }
            Some("CrashLoopBackOff") if facts["lastExit"] == "OOMKilled" => {
                Some("runs out of memory; raise pod.resources")
            }
            Some("CrashLoopBackOff") => Some("keeps exiting; see its log"),
            Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
                Some("cannot start its container; see its events")
            }
            _ if facts["unschedulable"] == true => Some("cannot be scheduled; see its events"),
            _ => (facts["phase"] == "Pending" && facts["running"] != true && is_overdue)
                .then_some("does not start; see its events"),
        };
        let ip = facts["ip"].as_str().and_then(|ip| ip.parse().ok()).filter(|_| facts["running"] == true);
        (belongs && !ended).then(|| Self {
            name: pod.name_any(),
            uid: pod.uid(),
            slot: Slot::of_pod(store, &pod.name_any()).filter(|_| store.spec.mode == Mode::Standalone),
            orphaned: pod.owner_references().is_empty(),
            started: facts["phase"] != "Pending",
            ready_since: facts["readySince"].as_str().and_then(|time| time.parse().ok()),
            template_revision: pod.labels().get(TEMPLATE_REVISION_LABEL).cloned(),
            has_store: ops_port.is_some(),
            container_ready: facts["ready"] == true,
            failure,
            pod_revision: pod.annotations().get(POD_REVISION_ANNOTATION).cloned(),
            spec_revision: pod.annotations().get(SPEC_REVISION_ANNOTATION).cloned(),
            data_volume: DataVolume::new(&pod.name_any(), &facts["dataVolume"]),
            access_flags: Vec::deserialize(&facts["accessFlags"]).unwrap_or_default(),
            refresh: pod.annotations().get(REFRESH_ANNOTATION).cloned(),
            address: ip.zip(ops_port).map(|(ip, port)| SocketAddr::new(ip, port)),
            report: None,
        })
    }

    pub async fn with_report(mut self) -> Self {
        if let Some(address) = self.address {
            match tokio::time::timeout(REPORT_TIMEOUT, fetch_report(address))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(report) => self.report = Some(report),
                Err(error) => tracing::debug!(pod = self.name, %error, "no report"),
            }
        }
        self
    }
}

async fn fetch_report(address: SocketAddr) -> anyhow::Result<StoreStatus> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
    let exchange = async move {
        let request = Request::get("/-/status").header(header::HOST, address.to_string()).body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        ensure!(response.status().is_success(), "the answer was {}", response.status());
        let body =
            Limited::new(response.into_body(), MAX_REPORT_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    // The connection ends when `exchange` drops the sender.
    tokio::join!(exchange, connection).0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{object, sidecar_store};

    fn sidecar_pod(state: Value) -> Value {
        json!({
            "metadata": {"name": "p", "labels": {INJECT_LABEL: "a"}, "annotations": {"note": "private"}},
            "spec": {
                "containers": [{"name": "prometheus", "env": [{"name": "KEY", "value": "private"}]}],
                "initContainers": [{"name": CONTAINER, "ports": [{"name": OPS_PORT, "containerPort": 2001}]}],
            },
            "status": {"phase": "Running", "podIP": "fd00::1", "initContainerStatuses": [{"name": CONTAINER, "state": state}]},
        })
    }

    fn read(pod: Value) -> Option<StorePod> {
        let mut pod = object(pod);
        slim(&mut pod);
        assert!(!json!(pod).to_string().contains("private"));
        StorePod::new(&sidecar_store(), &pod)
    }

    #[test]
    fn a_running_pod_is_asked_on_the_port_that_it_was_created_with() {
        assert_eq!(read(sidecar_pod(json!({"running": {}}))).unwrap().address, "[fd00::1]:2001".parse().ok());
    }

    #[test]
    fn a_waiting_pod_is_not_asked_and_says_why_it_waits() {
        let pod = read(sidecar_pod(json!({"waiting": {"reason": "ImagePullBackOff"}}))).unwrap();
        assert_eq!((pod.address, pod.failure), (None, Some("cannot pull its image")));
    }

    #[test]
    fn a_pod_that_stays_pending_for_no_stated_reason_fails_in_the_end() {
        let failure_after = |minutes| {
            let mut pod = sidecar_pod(json!({"waiting": {"reason": "ContainerCreating"}}));
            pod["status"]["phase"] = "Pending".into();
            pod["metadata"]["creationTimestamp"] =
                (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string().into();
            read(pod).unwrap().failure
        };
        assert_eq!([1, 6].map(failure_after), [None, Some("does not start; see its events")]);
    }

    #[test]
    fn a_labelled_pod_without_the_sidecar_counts_until_it_ends() {
        let mut pod = sidecar_pod(Value::Null);
        pod["spec"]["initContainers"] = Value::Null;
        assert!(!read(pod.clone()).unwrap().has_store);
        pod["status"]["phase"] = "Succeeded".into();
        assert!(read(pod).is_none());
    }
}
