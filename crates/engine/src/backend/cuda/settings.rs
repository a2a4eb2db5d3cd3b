//! The environment variables that steer the back end.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result};

/// Long enough for the slowest rank to read its rows from a cold disk.
const DEFAULT_NCCL_TIMEOUT: Duration = Duration::from_secs(600);

/// The most multiprocessors that launches may count on, if the user has set a cap.
pub fn multiprocessor_cap() -> Result<Option<NonZeroU32>> {
    positive_number("VRGNN_CUDA_MULTIPROCESSORS")
}

pub fn uses_graphs() -> bool {
    is_on("VRGNN_CUDA_GRAPHS")
}

/// Whether the sampling branch has priority, and the main branch's grids make way for it.
pub fn favors_branch() -> bool {
    is_on("VRGNN_CUDA_OVERLAP")
}

fn is_on(variable: &str) -> bool {
    std::env::var_os(variable).is_none_or(|value| value != "0")
}

/// How long a rank that sums through NCCL waits for its GPU.
pub fn nccl_timeout() -> Result<Duration> {
    let seconds = positive_number("VRGNN_NCCL_TIMEOUT")?;
    Ok(seconds.map_or(DEFAULT_NCCL_TIMEOUT, |seconds| Duration::from_secs(seconds.get().into())))
}

fn positive_number(variable: &str) -> Result<Option<NonZeroU32>> {
    let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let text = value.to_string_lossy();
    let number = text.parse().ok().with_context(|| {
        format!("{variable} is `{text}`: give a whole number from 1 up, or unset it")
    })?;
    Ok(Some(number))
}
