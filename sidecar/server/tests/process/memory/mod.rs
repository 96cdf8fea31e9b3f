//! The store in a real 256 MiB cgroup. `make cgroup` runs these, as root.

mod flood;
mod long_series;
mod oversized;
mod resize;

use crate::cgroup::Cgroup;
use crate::program::{Folder, Process};
use tempfile::TempDir;
use tenantstore_test_client::Client;

const MIB: u64 = 1 << 20;
const LIMIT_BYTES: u64 = 256 * MIB;

/// Declare it before the processes, which must end first.
struct Confined {
    cgroup: Cgroup,
    folder: Folder,
    data: TempDir,
}

impl Confined {
    fn new(limit_bytes: u64) -> Self {
        let (folder, data) = (Folder::new(), TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        folder.write_config("{}");
        Self { cgroup: Cgroup::new(limit_bytes), folder, data }
    }

    /// Starts a store and waits until it is ready. It must have found `limit_bytes` by itself.
    fn serve(&self, limit_bytes: u64) -> (Process, Client) {
        let process = self.cgroup.spawn(&self.folder, self.data.path());
        let client = process.client("Data");
        client.wait_ready();
        assert_eq!(client.status()["memory"]["limitBytes"], limit_bytes);
        (process, client)
    }
}
