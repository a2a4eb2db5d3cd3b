//! One file over HTTP, resumed with range requests and retried.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, anyhow};
use ureq::Agent;
use ureq::http::HeaderMap;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use vrgnn_store::ImportObserver;
use vrgnn_store::buffer::ensure_room;

/// How many attempts in a row may end without getting further.
const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(30);
/// A server that asks for a longer pause is better tried again by hand.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

enum Failure {
    Passing(Error),
    /// The server has said how long to stay away.
    Busy(Error, Duration),
    Lasting(Error),
}

/// Completes the file at `path`, which may hold the start of it already.
pub fn fetch(url: &str, path: &Path, observer: &dyn ImportObserver) -> Result<()> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the other provider is a long C build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(roots(observer));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("vrgnn/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_resolve(Some(PATIENCE))
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE));
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    let mut transfer = Transfer { agent: config.build().new_agent(), url, path, file, observer };

    let mut furthest = 0;
    let mut failures = 0;
    loop {
        let (error, asked_pause) = match transfer.attempt() {
            Ok(()) => return Ok(()),
            Err(Failure::Lasting(error)) => return Err(error),
            Err(Failure::Passing(error)) => (error, Duration::ZERO),
            Err(Failure::Busy(error, pause)) => (error, pause),
        };
        let length = transfer.file.metadata()?.len();
        failures = if length > furthest { 1 } else { failures + 1 };
        furthest = furthest.max(length);
        if failures == ATTEMPTS {
            return Err(error);
        }

        let pause = asked_pause.max(FIRST_PAUSE * (1 << (failures - 1)));
        let seconds = pause.as_secs_f64();
        if pause > LONGEST_PAUSE {
            return Err(anyhow!("{error:#}, and asks for a pause of {seconds:.0} s"));
        }
        observer.remark(&format!("{error:#}; trying again in {seconds:.1} s"));
        std::thread::sleep(pause);
    }
}

/// Those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, or else the system's. A bare container has none,
/// and gets Mozilla's.
fn roots(observer: &dyn ImportObserver) -> RootCerts {
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        observer.remark(&format!("warning: cannot read all trusted certificates: {error}"));
    }
    if found.certs.is_empty() {
        return RootCerts::WebPki;
    }
    found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).into()
}

/// The header `Retry-After` holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("Retry-After")?.to_str().ok()?;
    let until_date =
        || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

struct Transfer<'a> {
    agent: Agent,
    url: &'a str,
    path: &'a Path,
    file: File,
    observer: &'a dyn ImportObserver,
}

impl Transfer<'_> {
    fn attempt(&mut self) -> Result<(), Failure> {
        let cannot_write = |error| {
            Failure::Lasting(
                Error::new(error).context(format!("cannot write {}", self.path.display())),
            )
        };
        let mut length = self.file.seek(SeekFrom::End(0)).map_err(cannot_write)?;
        let request = self.agent.get(self.url);
        let request =
            if length > 0 { request.header("Range", format!("bytes={length}-")) } else { request };
        let response = request.call().map_err(|error| Failure::Passing(error.into()))?;

        let range = response
            .headers()
            .get("Content-Range")
            .and_then(|range| range.to_str().ok())
            .unwrap_or_default();
        let whole = range.rsplit_once('/').and_then(|(_, whole)| whole.parse::<u64>().ok());
        let refusal = anyhow!("the server answers {}", response.status());
        match response.status().as_u16() {
            206 if range.starts_with(&format!("bytes {length}-")) => {}
            416 if whole == Some(length) => return Ok(()),
            200 => {
                length = 0;
                self.file.set_len(0).map_err(cannot_write)?;
            }
            206 | 416 => {
                self.file.set_len(0).map_err(cannot_write)?;
                return Err(Failure::Passing(refusal));
            }
            408 | 429 | 500.. => {
                let pause = retry_after(response.headers()).unwrap_or_default();
                return Err(Failure::Busy(refusal, pause));
            }
            _ => return Err(Failure::Lasting(refusal)),
        }
        let total =
            whole.or(response.body().content_length().map(|rest| rest.saturating_add(length)));
        ensure_room(self.path, total.unwrap_or(0).saturating_sub(length), "the download")
            .map_err(Failure::Lasting)?;

        let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
        loop {
            self.observer.progress("downloading", length, total);
            match body
                .read(&mut buffer)
                .context("the connection broke")
                .map_err(Failure::Passing)?
            {
                0 if total.is_some_and(|total| length < total) => {
                    return Err(Failure::Passing(anyhow!("the server stopped early")));
                }
                0 => return Ok(()),
                count => {
                    self.file.write_all(&buffer[..count]).map_err(cannot_write)?;
                    length += count as u64;
                }
            }
        }
    }
}
