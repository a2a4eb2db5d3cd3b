//! Unpacks a ZIP archive into a folder, and never outside it.

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, anyhow};
use vrgnn_store::buffer::ensure_room;
use vrgnn_store::wording::quoted;

use crate::npz::{open_zip, unpacked_bytes};

/// Marks a fault of the archive, as against one of the disk.
#[derive(Debug)]
pub struct Damaged;

impl fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(
            "the archive is unsound and has been deleted; try again or use another mirror",
        )
    }
}

/// Each member's CRC and size are checked. Links are refused, so no member can redirect a later one.
pub fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let mut archive = open_zip(path).context(Damaged)?;
    ensure_room(folder, unpacked_bytes(&archive).try_into().unwrap_or(u64::MAX), "unpacking")?;
    let mut buffer = vec![0; 1 << 20];
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).context(Damaged)?;
        let name = member.name().context(Damaged)?.into_owned();
        let unsound =
            |fault: &str| anyhow!("its member {} {fault}", quoted(&name)).context(Damaged);
        let stays_inside = Path::new(&name)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !stays_inside || member.is_symlink() {
            return Err(unsound("is a link, or would land outside the folder"));
        }
        let target = folder.join(&name);
        let cannot_write = || format!("cannot write {}", target.display());
        if member.is_dir() {
            continue;
        }
        fs::create_dir_all(target.parent().unwrap_or(folder)).with_context(cannot_write)?;
        let (mut file, mut left) =
            (File::create(&target).with_context(cannot_write)?, member.size());
        loop {
            let count = member
                .read(&mut buffer)
                .map_err(|error| unsound(&format!("cannot be read: {error}")))?;
            left = left
                .checked_sub(count as u64)
                .ok_or_else(|| unsound("is larger than it claims"))?;
            if count == 0 {
                break;
            }
            file.write_all(&buffer[..count]).with_context(cannot_write)?;
        }
        file.sync_all().with_context(cannot_write)?;
    }
    Ok(())
}
