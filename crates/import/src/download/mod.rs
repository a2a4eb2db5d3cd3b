//! Public data sets by name: fetched once into the cache, and then read like any other folder.

pub mod catalog;
mod fetch;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use catalog::Public;
use sha2::{Digest, Sha256};
use vrgnn_store::contents::hexadecimal;
use vrgnn_store::staging::{Overwrite, Staging};
use vrgnn_store::{ImportObserver, cache};

/// The folder with the data set's files, which appears only once they are whole.
pub fn download(public: &Public, observer: &dyn ImportObserver) -> Result<PathBuf> {
    let name = public.name;
    let folder = cache::folder("downloads")?.join(name);
    // Kept between runs, so that a broken download resumes.
    let unfinished = cache::folder(&format!("downloads/{name}.unfinished"))?;
    let _turn = cache::reserve(name, &format!("downloading {name}"), observer)?;
    if folder.exists() {
        return Ok(folder);
    }
    let mirror = std::env::var("VRGNN_MIRROR").ok().filter(|mirror| !mirror.is_empty());
    let base = mirror.as_deref().unwrap_or(public.base).trim_end_matches('/');
    observer.remark(&format!(
        "downloading {name} ({}) from {base} to {}",
        public.size,
        folder.display()
    ));

    let staging =
        Staging::new(&folder, Overwrite { force: false, kind: "download", is_of_kind: |_| false })?;
    for (file, checksum) in public.files {
        let (url, path) = (format!("{base}/{file}"), unfinished.join(file));
        let obtain = || {
            fetch::fetch(&url, &path, observer).with_context(|| {
                format!(
                    "cannot download {url}; check the network and run the command again, which \
                     resumes, or set VRGNN_MIRROR, or fetch the files yourself and name their \
                     folder"
                )
            })?;
            observer.progress("unpacking", 0, None);
            anyhow::Ok(accept(&path, *checksum, staging.path(), file))
        };
        // What an earlier run left may belong to another version of the file, so it gets a second try.
        let is_resumed = path.exists();
        let accepted = match obtain()? {
            Err(_) if is_resumed && !path.exists() => obtain()?,
            accepted => accepted,
        };
        accepted.with_context(|| format!("cannot use what came from {url}"))?;
    }
    staging.commit(|_| false)?;
    Ok(folder)
}

/// Checks a fetched file, and moves it or its members into `folder`. A damaged one is deleted.
fn accept(path: &Path, checksum: Option<&str>, folder: &Path, name: &str) -> Result<()> {
    let discard = |error| {
        let _ = fs::remove_file(path);
        error
    };
    if let Some(expected) = checksum {
        let found = hexadecimal(&Sha256::digest(fs::read(path)?));
        let check = || {
            ensure!(
                found == expected,
                "its SHA-256 is {found}, not the published file's {expected}; try again or use \
                 another mirror"
            );
            Ok(())
        };
        check().map_err(discard)?;
    }
    if name.ends_with(".zip") {
        unpack::unpack(path, folder)
            .map_err(|error| if error.is::<unpack::Damaged>() { discard(error) } else { error })?;
        return Ok(fs::remove_file(path)?);
    }
    if name.ends_with(".npz") {
        super::npz::open_zip(path).map_err(discard)?;
    }
    Ok(fs::rename(path, folder.join(name))?)
}
