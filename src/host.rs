//! What the system says of its memory.

/// In bytes, with what the file cache would give up.
pub fn free_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's file cache gives way to allocations, so only its resident memory is spoken for.
    let in_container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    // A system that cannot say reports 0.
    Some(system.available_memory()).filter(|&free| free > 0).unwrap_or(u64::MAX).min(in_container)
}
