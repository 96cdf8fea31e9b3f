//! Finds the memory limit of the process's cgroup, in version 1 or 2.

use super::read_kernel_file;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CgroupVersion {
    V1,
    V2,
}

/// The lowest limit of the cgroup and those above it. `root` is where the file system starts.
///
/// Version 2 does not show the parents outside a container's cgroup namespace. The kubelet never makes those tighter
/// than a container's own limit.
pub(super) fn limit_bytes(root: &Path) -> io::Result<Option<usize>> {
    let read = |name| read_kernel_file(&root.join(name));
    let (memberships, mounts, mut limits) = (read("proc/self/cgroup")?, read("proc/self/mountinfo")?, Vec::new());
    for mount in mounts.lines().filter_map(Mount::parse) {
        let own = memberships.lines().find_map(|line| path_in(line, mount.version));
        let Some((own, point)) = own.zip(mount.point.strip_prefix("/").ok()) else { continue };
        // A cgroup that this mount does not show has only what the mount's top can tell.
        let below = Path::new(own).strip_prefix(&mount.root).unwrap_or(Path::new(""));
        for group in below.ancestors() {
            limits.extend(limit_of(&root.join(point).join(group), mount.version)?);
        }
    }
    Ok(limits.into_iter().min())
}

/// The cgroup that a line of `/proc/self/cgroup` names, if it is the one that holds the memory controller.
fn path_in(line: &str, version: CgroupVersion) -> Option<&str> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    let holds_memory = match version {
        CgroupVersion::V1 => controllers.split(',').any(|name| name == "memory"),
        CgroupVersion::V2 => controllers.is_empty(),
    };
    holds_memory.then_some(path)
}

/// Version 2 writes no limit as `max`, and version 1 as a huge number.
fn limit_of(group: &Path, version: CgroupVersion) -> io::Result<Option<usize>> {
    let number = |text: &str| text.trim().parse::<usize>().ok();
    let read = |name| read_kernel_file(&group.join(name));
    let limits = match version {
        // `hierarchical_memory_limit` covers parents that the mount does not show.
        CgroupVersion::V1 => [
            number(&read("memory.limit_in_bytes")?),
            read("memory.stat")?.lines().find_map(|line| number(line.strip_prefix("hierarchical_memory_limit ")?)),
        ],
        // Past `memory.high` the kernel throttles the process, which is no better than a kill.
        CgroupVersion::V2 => [number(&read("memory.max")?), number(&read("memory.high")?)],
    };
    Ok(limits.into_iter().flatten().min())
}

/// A cgroup file system that may have the memory controller.
struct Mount {
    version: CgroupVersion,
    /// The cgroup at its top.
    root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Takes a line of `/proc/self/mountinfo`.
    fn parse(line: &str) -> Option<Self> {
        let (location, kind) = line.split_once(" - ")?;
        let version = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => CgroupVersion::V2,
            ["cgroup", _, options] if options.split(',').any(|option| option == "memory") => CgroupVersion::V1,
            _ => return None,
        };
        // The kernel escapes these two, tabs and line breaks. The names of systemd's units have backslashes.
        let mut paths = location.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\"));
        Some(Self { version, root: paths.next()?.into(), point: paths.next()?.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    const V2_MOUNT: &str = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";
    const UNLIMITED_V1: &str = "9223372036854771712\n";

    /// `files` lie under `/sys/fs/cgroup`.
    fn limit(cgroup: &str, mountinfo: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        let own = [("proc/self/cgroup".to_owned(), cgroup), ("proc/self/mountinfo".to_owned(), mountinfo)];
        for (name, contents) in files.iter().map(|&(name, text)| (format!("sys/fs/cgroup/{name}"), text)).chain(own) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        limit_bytes(root.path()).unwrap()
    }

    #[test]
    fn version_2_in_a_container_has_its_limit_at_the_top() {
        assert_eq!(limit("0::/\n", V2_MOUNT, &[("memory.max", "1000\n"), ("memory.high", "max\n")]), Some(1000));
        assert_eq!(limit("0::/\n", V2_MOUNT, &[("memory.max", "1000\n"), ("memory.high", "800\n")]), Some(800));
        assert_eq!(limit("0::/\n", V2_MOUNT, &[("memory.max", "max\n")]), None);
    }

    #[test]
    fn a_tighter_parent_counts_and_a_sibling_does_not() {
        let files = [("a/memory.max", "500"), ("a/b:c/memory.max", "900"), ("a/other/memory.max", "100")];
        assert_eq!(limit("0::/a/b:c\n", V2_MOUNT, &files), Some(500));
    }

    #[test]
    fn version_1_is_found_beside_a_version_2_without_controllers() {
        let mounts = "30 24 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
                      31 24 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
                      32 24 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
        let files = [
            ("memory/memory.limit_in_bytes", UNLIMITED_V1),
            ("memory/a/memory.limit_in_bytes", "700\n"),
            ("memory/a/b/memory.limit_in_bytes", UNLIMITED_V1),
            ("memory/x/memory.limit_in_bytes", "100\n"),
        ];
        assert_eq!(limit("5:cpu:/x\n4:memory:/a/b\n0::/x\n", mounts, &files), Some(700));
    }

    #[test]
    fn version_1_in_a_container_shows_hidden_parents_in_its_statistics() {
        let mounts = r"32 24 0:28 /pod\134x2d1/c /sys/fs/cgroup/memory ro master:1 - cgroup cgroup rw,memory";
        let files = [
            ("memory/memory.limit_in_bytes", UNLIMITED_V1),
            ("memory/memory.stat", "cache 0\nhierarchical_memory_limit 600\nhierarchical_memsw_limit 1\n"),
            ("memory/inner/memory.limit_in_bytes", "300\n"),
        ];
        assert_eq!(limit(r"4:memory:/pod\x2d1/c", mounts, &files), Some(600));
        assert_eq!(limit(r"4:memory:/pod\x2d1/c/inner", mounts, &files), Some(300));
    }

    #[test]
    fn a_system_without_cgroups_has_no_limit() {
        assert_eq!(limit("", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\nnonsense\n", &[]), None);
    }
}
