//! The file that `--config` names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use super::Overlay;

/// It is read once, on first use, because a pipe gives its text only once.
#[derive(Clone, Debug)]
pub struct SettingsFile {
    path: PathBuf,
    overlay: Arc<OnceLock<Overlay>>,
}

impl From<&OsStr> for SettingsFile {
    fn from(path: &OsStr) -> Self {
        SettingsFile { path: path.into(), overlay: Arc::default() }
    }
}

impl SettingsFile {
    /// The settings that it names. With no file there are none.
    pub fn overlay_of(file: Option<&Self>) -> Result<Overlay> {
        let Some(SettingsFile { path, overlay }) = file else { return Ok(Overlay::default()) };
        if let Some(overlay) = overlay.get() {
            return Ok(overlay.clone());
        }
        let named = Overlay::from_file(path)?;
        Ok(overlay.get_or_init(|| named).clone())
    }
}

impl Overlay {
    pub fn from_file(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| {
            format!("cannot read {} as a UTF-8 file of settings", path.display())
        })?;
        Self::from_toml(&text).with_context(|| path.display().to_string())
    }
}
