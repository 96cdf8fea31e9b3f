//! A real cgroup with a memory limit, in version 1 or 2.

use crate::program::{Folder, PROGRAM, Process};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

const NEEDS: &str = "this test needs root, and a writable memory cgroup under /sys/fs/cgroup";
const V1_WITH_SWAP: &str = "memory.memsw.limit_in_bytes";

/// The limit is on an outer group and the store runs in an inner one, so it must look past its own. Both are removed
/// when this is dropped.
pub struct Cgroup {
    outer: PathBuf,
    is_v2: bool,
}

impl Cgroup {
    pub fn new(limit_bytes: u64) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let (parent, is_v2) = parent();
        let name = format!("tenantstore-test-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let group = Self { outer: parent.join(name), is_v2 };
        fs::create_dir(&group.outer).expect(NEEDS);
        group.set_limit(limit_bytes);
        fs::create_dir(group.inner()).unwrap();
        group
    }

    pub fn set_limit(&self, bytes: u64) {
        let bytes = bytes.to_string();
        // In v1 the limit with swap must never be below the one without, so it is lifted first.
        let steps: &[(&str, &str)] = match self.is_v2 {
            true => &[("memory.max", &bytes), ("memory.swap.max", "0")],
            false => &[(V1_WITH_SWAP, "-1"), ("memory.limit_in_bytes", &bytes), (V1_WITH_SWAP, &bytes)],
        };
        for (file, value) in steps.iter().map(|(name, value)| (self.outer.join(name), value)) {
            // A kernel that does not count swap lacks the files for it.
            if file.exists() || !["memory.swap.max", V1_WITH_SWAP].iter().any(|name| file.ends_with(name)) {
                fs::write(file, value).unwrap();
            }
        }
    }

    fn inner(&self) -> PathBuf {
        self.outer.join("store")
    }

    /// Starts a store in the group. Its data lie on the build's disk, since a tmpfs would count as memory.
    pub fn spawn(&self, folder: &Folder, data: &Path) -> Process {
        let mut command = folder.command("sh");
        command.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(self.inner().join("cgroup.procs"));
        Process::spawn(
            command.args([PROGRAM, "serve", "--listen=127.0.0.1:0", "--config=store.yaml", "--data-dir"]).arg(data),
        )
    }

    /// The memory that the kernel cannot drop.
    pub fn anonymous_bytes(&self) -> u64 {
        counter(&self.outer.join("memory.stat"), if self.is_v2 { "anon" } else { "total_rss" })
    }

    pub fn oom_kills(&self) -> u64 {
        let file = if self.is_v2 { self.outer.join("memory.events") } else { self.inner().join("memory.oom_control") };
        counter(&file, "oom_kill")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.inner());
        let _ = fs::remove_dir(&self.outer);
    }
}

fn counter(file: &Path, name: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {}", file.display())).parse().unwrap()
}

/// Where to make a group, and whether that is version 2.
fn parent() -> (PathBuf, bool) {
    let own = fs::read_to_string("/proc/self/cgroup").unwrap();
    if let Some((_, path)) = own.lines().find_map(|line| line.split_once(":memory:/")) {
        return (Path::new("/sys/fs/cgroup/memory").join(path), false);
    }
    // In version 2 a group with processes cannot limit its children, so this is mostly the test's parent.
    let own = Path::new("/sys/fs/cgroup").join(own.lines().find_map(|line| line.strip_prefix("0::/")).expect(NEEDS));
    let limits_children = |group: &&Path| {
        fs::read_to_string(group.join("cgroup.subtree_control")).is_ok_and(|controllers| controllers.contains("memory"))
    };
    (own.ancestors().find(limits_children).expect(NEEDS).to_owned(), true)
}
