//! The Helm release of the operator.

use std::sync::{
    Once,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value;

use crate::{Namespace, eventually, expect_eq, helm, items, namespace::create, repository_path, run, setting};

/// The name of the release, and of its Deployment, Lease and webhook configuration.
pub const NAME: &str = "tenantstore";
/// As in the guides. The definition outlives a release, and only one in the same namespace may take it over.
const NAMESPACE: &str = "tenantstore";

/// Whether the release was last installed from this repository's chart, with its default values.
static HAS_DEFAULTS: AtomicBool = AtomicBool::new(false);

/// The operator's namespace. Like the tests' own, it enforces Pod Security `restricted`.
pub fn namespace() -> Namespace {
    Namespace::lasting(NAMESPACE)
}

/// The path of the chart.
pub fn chart() -> String {
    repository_path("charts/tenantstore")
}

/// Installs the chart's `helm package` archive with its defaults, once for all tests of this program.
pub(crate) fn install_once() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let folder = tempfile::tempdir().unwrap();
        run(helm("package").arg(chart()).arg("--destination").arg(folder.path()));
        let archive = folder.path().join(format!("{NAME}-{}.tgz", env!("CARGO_PKG_VERSION")));
        install(archive.to_str().unwrap(), "");
        HAS_DEFAULTS.store(true, Relaxed);
    });
}

/// Puts the release back to the chart's defaults if a test has changed it, and waits until both replicas are ready.
pub fn reset() {
    install_once();
    if !HAS_DEFAULTS.load(Relaxed) {
        install(&chart(), "");
    }
    // A test may have deleted the pods without changing the release.
    eventually("two ready operator pods and no others", || {
        let is_ready = |pod: &Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        expect_eq(Vec::from_iter(items(&namespace().get("pods")["items"]).iter().map(is_ready)), [true, true])
    });
}

/// Installs or upgrades with the given flags, and waits until only the new pods are left.
pub fn install(chart: &str, flags: &str) {
    HAS_DEFAULTS.store(false, Relaxed);
    create(NAMESPACE);
    let image = setting("E2E_IMAGE");
    let (repository, tag) = image.rsplit_once(':').expect("E2E_IMAGE has a tag");
    let image_flags = format!("--set-string image.repository={repository},image.tag={tag}");
    run(helm(&format!("upgrade --install --reset-values --wait -n {NAMESPACE} {image_flags} {flags} {NAME}"))
        .arg(chart));
    let wanted = namespace().get(&format!("deployment/{NAME}"))["spec"]["replicas"].take();
    eventually("the old operator pods to go", || expect_eq(pods().len() as u64, wanted.as_u64().unwrap_or_default()));
    HAS_DEFAULTS.store(chart == self::chart() && flags.is_empty(), Relaxed);
}

/// Uninstalls the chart, and waits until its pods are gone.
pub fn uninstall() {
    HAS_DEFAULTS.store(false, Relaxed);
    run(&mut helm(&format!("uninstall --wait -n {NAMESPACE} {NAME}")));
    eventually("the operator pods to go", || expect_eq(pods().len(), 0));
}

/// The names of the operator's pods.
pub fn pods() -> Vec<String> {
    let pods = namespace().get("pods");
    items(&pods["items"]).iter().filter_map(|pod| pod["metadata"]["name"].as_str()).map(str::to_owned).collect()
}

/// The pod that holds the lease, once an existing one does.
pub fn leader() -> String {
    eventually("a leader", || {
        let holder = namespace().try_get(&format!("lease/{NAME}"))?["spec"]["holderIdentity"].take();
        pods().into_iter().find(|pod| holder == **pod).ok_or(format!("the holder is {holder}"))
    })
}
