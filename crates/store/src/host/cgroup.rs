//! The memory limits of control groups, which Slurm, systemd and containers set.

use std::fs::read_to_string;
use std::path::Path;

use super::{Limit, statistic};

/// Where one version of control groups keeps its figures.
struct Version {
    /// As `/proc/self/cgroup` lists it.
    controller: &'static str,
    mount: &'static str,
    limit_files: &'static [&'static str],
    /// The keys of `memory.stat` whose memory, unlike the file cache, does not give way.
    used_keys: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controller: "memory",
        mount: "/sys/fs/cgroup/memory",
        limit_files: &["memory.limit_in_bytes"],
        used_keys: ["total_rss", "total_shmem"],
    },
    Version {
        controller: "",
        mount: "/sys/fs/cgroup",
        // Above `memory.high` a process is not killed, but it is slowed to a standstill.
        limit_files: &["memory.max", "memory.high"],
        used_keys: ["anon", "shmem"],
    },
];

/// The least that is unused in this process's group and in those above it.
pub fn room() -> Option<Limit> {
    let memberships = read_to_string("/proc/self/cgroup").ok()?;
    let room_under = |version: &Version| {
        // A container may see its own group at the mount, where the walk ends.
        let groups = version.own_group(&memberships)?.ancestors();
        groups.filter_map(|group| version.room_in(group)).reduce(Limit::lesser)
    };
    VERSIONS.iter().filter_map(room_under).reduce(Limit::lesser)
}

impl Version {
    /// The group's path below the mount, from lines of the form `ID:CONTROLLERS:/PATH`.
    fn own_group<'a>(&self, memberships: &'a str) -> Option<&'a Path> {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == self.controller).then(|| Path::new(path))
        })
    }

    fn room_in(&self, group: &Path) -> Option<Limit> {
        let read = |file: &str| read_to_string(Path::new(self.mount).join(group).join(file)).ok();
        // A group without a limit says `max`, which is no number.
        let limits = self.limit_files.iter().filter_map(|file| read(file)?.trim().parse().ok());
        let limit: u64 = limits.min()?;
        let statistics = read("memory.stat").unwrap_or_default();
        let used = self.used_keys.iter().filter_map(|key| statistic(&statistics, key)).sum();
        let source = format!("the memory limit of the control group /{} leaves", group.display());
        Some(Limit::new(limit.saturating_sub(used), source))
    }
}
