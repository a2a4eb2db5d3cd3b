//! The limits on this process's own memory, which `ulimit` and some schedulers set.

use super::{Limit, statistic};

pub fn room_to_allocate() -> impl Iterator<Item = Limit> {
    let data = room(libc::RLIMIT_DATA as _, "VmData:", "`ulimit -d` leaves");
    // Linux does not enforce this one, but a scheduler that sets it kills the job itself.
    let resident = room(libc::RLIMIT_RSS as _, "RssAnon:", "`ulimit -m` leaves");
    [data, resident, room_to_map()].into_iter().flatten()
}

pub fn room_to_map() -> Option<Limit> {
    room(libc::RLIMIT_AS as _, "VmSize:", "`ulimit -v`, which counts mapped files too, leaves")
}

/// What is unused of a resource whose use `/proc/self/status` gives under `used_key`.
fn room(resource: u8, used_key: &str, source: &str) -> Option<Limit> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call only overwrites `limit`.
    unsafe { libc::getrlimit(resource.into(), &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let used_kib = statistic(&status, used_key).unwrap_or(0);
        Limit::new(limit.rlim_cur.saturating_sub(used_kib << 10), source)
    })
}
