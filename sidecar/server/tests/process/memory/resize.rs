//! A limit that is changed while the store runs, as Kubernetes does when it resizes a pod in place.

use super::{Confined, LIMIT_BYTES, MIB};
use tenantstore_test_client::wait_until;

#[test]
#[ignore = "needs root; run it with `make cgroup`"]
fn the_store_follows_the_limit_of_its_cgroup_up_and_down() {
    let confined = Confined::new(LIMIT_BYTES);
    let (_process, client) = confined.serve(LIMIT_BYTES);
    for (limit_mib, series_mib) in [(1024, 272), (128, 27), (256, 62)] {
        confined.cgroup.set_limit(limit_mib * MIB);
        wait_until("the store has the limit", || client.status()["memory"]["limitBytes"] == limit_mib * MIB);
        assert_eq!(client.metric("head_series_limit_bytes") as u64 / MIB, series_mib);
    }
}
