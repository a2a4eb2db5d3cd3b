//! Data sets by name, from a server of the test's own on the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::files::{Files, fixture, mentions, zip};
use super::layouts::{self, Folder};
use super::mock_system::MockSystem;
use crate::support::{Sandbox, finish, json_lines, real_data};

/// A path, and the first byte that is asked for.
type Request = (String, usize);

struct Mirror {
    sandbox: Sandbox,
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mirror {
    /// `answer` gets the number of requests so far too, and gives all that is sent back.
    fn new(answer: impl Fn(usize, &Request) -> Vec<u8> + Send + 'static) -> Self {
        Mirror::behind("http", |stream| stream, answer)
    }

    /// `greet` does what precedes the request on a new connection.
    fn behind<Stream: Read + Write>(
        scheme: &str,
        greet: impl Fn(TcpStream) -> Stream + Send + 'static,
        answer: impl Fn(usize, &Request) -> Vec<u8> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        std::thread::spawn(move || {
            for (count, mut stream) in
                listener.incoming().map(Result::unwrap).map(greet).enumerate()
            {
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                if head.is_empty() {
                    continue;
                }
                let start = head.iter().find_map(|line| {
                    line.split_once("bytes=")?.1.trim_end_matches('-').parse().ok()
                });
                let request = (head[0].split(' ').nth(1).unwrap().to_owned(), start.unwrap_or(0));
                log.lock().unwrap().push(request.clone());
                // The client may hang up first.
                let _ = stream.write_all(&answer(count, &request));
            }
        });
        Mirror { sandbox: Sandbox::new(), url, requests }
    }

    fn serving(file: Vec<u8>) -> Self {
        Mirror::new(move |_, (_, start)| part(&file, *start))
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(arguments);
        command.env("VRGNN_MIRROR", &self.url);
        for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
    }

    fn nodes(&self, name: &str) -> u64 {
        json_lines(&mut self.command(&format!("info {name} --json")))[0]["nodes"].as_u64().unwrap()
    }

    fn says(&self, arguments: &str, status: i32, words: &[&str]) {
        mentions(
            &String::from_utf8(finish(&mut self.command(arguments), status).stderr).unwrap(),
            words,
        );
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

fn part(file: &[u8], start: usize) -> Vec<u8> {
    let range =
        format!("206 Partial\r\nContent-Range: bytes {start}-{}/{}", file.len() - 1, file.len());
    response(if start == 0 { "200 OK" } else { &range }, &file[start..])
}

fn within(folder: &str, files: Folder) -> Vec<u8> {
    zip(files.into_iter().map(|(name, bytes)| (format!("{folder}{name}"), bytes)))
}

fn arxiv() -> Vec<u8> {
    within("arxiv/", layouts::ogb_text())
}

#[test]
fn each_name_fetches_its_file_once_after_stating_its_size() {
    for (name, file, bytes, size) in [
        ("ogbn-arxiv", "arxiv.zip", arxiv(), "83 MB"),
        ("ogbn-products", "products.zip", within("products/", layouts::ogb_text()), "1.5 GB"),
        ("ogbn-proteins", "proteins.zip", within("proteins/", layouts::ogb_text()), "0.2 GB"),
        (
            "ogbn-papers100M",
            "papers100M-bin.zip",
            within("papers100M-bin/", layouts::ogb_binary()),
            "60 GB",
        ),
        ("reddit", "reddit.zip", zip(layouts::dgl_reddit()), "1.4 GB"),
        ("ppi", "ppi.zip", zip(layouts::dgl_ppi()), "7 MB"),
        ("yelp", "yelp.zip", zip(layouts::graphsaint()), "size unknown"),
        ("flickr", "flickr.zip", zip(layouts::graphsaint()), "25 MB"),
        (
            "amazon-computers",
            "amazon_electronics_computers.npz",
            layouts::csr_npz(),
            "size unknown",
        ),
    ] {
        let mirror = Mirror::serving(bytes);
        mirror.says(&format!("import {name} --directed --out store"), 0, &["downloading", size]);
        assert_eq!(mirror.nodes(name), if name == "ppi" { 6 } else { 4 });
        assert_eq!(mirror.requests(), [(format!("/{file}"), 0)]);
    }
}

#[test]
fn the_pinned_checksums_are_those_of_the_real_files_and_no_other() {
    Mirror::serving(b"an error page".to_vec()).says("info cora", 1, &["ind.cora.allx", "SHA-256"]);
    for (name, nodes) in
        [("cora", 2708), ("citeseer", 3327), ("pubmed", 19_717), ("tolokers", 11_758)]
    {
        let Some(folder) = real_data(name) else { return };
        let mirror = Mirror::new(move |_, (path, _)| {
            part(&std::fs::read(folder.join(&path[1..])).unwrap(), 0)
        });
        assert_eq!(mirror.nodes(name), nodes);
    }
}

#[test]
fn redirects_are_followed_errors_retried_and_broken_transfers_resumed() {
    let (file, cut) = (arxiv(), arxiv().len() - 100);
    let mirror = Mirror::new(move |count, (path, start)| match (count, &**path) {
        (_, "/arxiv.zip") => response("302 Found\r\nLocation: /moved", b""),
        (1, _) => response("503 Busy", b""),
        (3, _) => part(&file, 0).split_last_chunk::<100>().unwrap().0.to_vec(),
        _ => part(&file, *start),
    });
    assert_eq!(mirror.nodes("ogbn-arxiv"), 4);
    assert_eq!(mirror.requests()[4..], [("/arxiv.zip".into(), cut), ("/moved".into(), cut)]);
}

#[test]
fn what_an_earlier_run_left_is_resumed_or_else_fetched_anew() {
    const LEFT: &str = "home/downloads/ogbn-arxiv.unfinished/arxiv.zip";
    let deaf_to_ranges = Mirror::new(|_, _| part(&arxiv(), 0));
    for (mirror, left, starts) in [
        (Mirror::serving(arxiv()), arxiv()[..90].to_vec(), &[90][..]),
        (Mirror::serving(arxiv()), vec![0; 90], &[90, 0]),
        (deaf_to_ranges, vec![0; 90], &[90]),
    ] {
        mirror.sandbox.write(LEFT, left);
        assert_eq!(mirror.nodes("ogbn-arxiv"), 4);
        assert_eq!(Vec::from_iter(mirror.requests().into_iter().map(|(_, start)| start)), starts);
    }
}

#[test]
fn a_failure_names_the_address_and_the_ways_round_and_caches_nothing() {
    let (missing, silent) =
        (Mirror::new(|_, _| response("404 Not Found", b"")), Mirror::new(|_, _| Vec::new()));
    for (mirror, requests) in [(missing, 1), (silent, 4)] {
        mirror.says(
            "info reddit",
            1,
            &[&format!("{}reddit.zip", mirror.url), "network", "VRGNN_MIRROR"],
        );
        assert_eq!(mirror.requests().len(), requests);
        assert!(!mirror.sandbox.path("home/downloads/reddit").exists());
    }
}

#[test]
fn an_unsound_archive_is_discarded_and_writes_nothing_outside_its_folder() {
    let outside = Sandbox::new();
    let mut linking = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    linking
        .add_symlink(
            "link",
            outside.path("").to_str().unwrap(),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
    let mut flipped = zip([("a", [7; 4096])]);
    flipped[35] ^= 1;
    for (archive, word) in [
        (zip([("../escaped", "x")]), "outside"),
        (zip([(outside.path("escaped").to_str().unwrap(), "x")]), "outside"),
        (linking.finish().unwrap().into_inner(), "link"),
        (flipped, "`a`"),
        (b"<html>".to_vec(), "no ZIP"),
    ] {
        let mirror = Mirror::serving(archive);
        mirror.says("info ppi", 1, &["ppi.zip", word]);
        let count = |folder: &str| mirror.sandbox.path(folder).read_dir().unwrap().count();
        assert_eq!((count("home/downloads"), count("home/downloads/ppi.unfinished")), (1, 0));
        assert!(!outside.path("escaped").exists());
    }
}

#[test]
fn two_runs_at_once_download_once() {
    let mirror = Mirror::serving(arxiv());
    let spawn = |flag| {
        mirror
            .command(&format!("import ogbn-arxiv --out store{flag}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    assert!(
        ["1", "2 --directed"]
            .map(spawn)
            .into_iter()
            .all(|mut child| child.wait().unwrap().success())
    );
    assert_eq!(mirror.requests().len(), 1);
}

#[test]
fn two_machines_that_share_a_cache_over_nfs_take_turns() {
    for (flags, work) in [("", "preparing this data set"), ("--directed", "downloading ogbn-arxiv")]
    {
        let (release, released) = mpsc::channel::<()>();
        let mirror = Mirror::new(move |_, _| {
            // Nothing is ever sent: this waits until `release` is dropped.
            let _ = released.recv();
            part(&arxiv(), 0)
        });
        let start = |flags: &str| {
            let mut command = mirror.command(&format!("info ogbn-arxiv {flags}"));
            let mut child =
                command.on_nfs().stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let mut first_remark = String::new();
            BufReader::new(child.stderr.take().unwrap()).read_line(&mut first_remark).unwrap();
            (child, first_remark)
        };
        let (mut first, _) = start("");
        let (mut second, remark) = start(flags);
        drop(release);
        let statuses = [first.wait().unwrap(), second.wait().unwrap()];
        mentions(&remark, &["waiting for another process", work]);
        assert!(statuses.iter().all(|status| status.success()));
        assert_eq!(mirror.requests().len(), 1);
    }
}

#[test]
fn a_server_is_left_alone_for_as_long_as_it_asks() {
    let busy_once = |pause: &'static str| {
        Mirror::new(move |count, _| match count {
            0 => response(&format!("429 Too Many Requests\r\nRetry-After: {pause}"), b""),
            _ => part(&arxiv(), 0),
        })
    };
    busy_once("1").says("info ogbn-arxiv", 0, &["429", "trying again in 1.0 s"]);
    for pause in ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let mirror = busy_once(pause);
        mirror.says("info ogbn-arxiv", 1, &["asks for a pause", "run the command again"]);
        assert_eq!(mirror.requests().len(), 1);
    }
}

/// The fixture is a certificate for 127.0.0.1 that signs itself, and its key guards nothing.
#[test]
fn https_trusts_the_certificates_that_the_environment_names_and_no_stranger() {
    let certificate = fixture("tls/certificate.pem");
    #[allow(deprecated, reason = "it is the provider that the product is built with")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(&certificate).unwrap()],
            PrivateKeyDer::from_pem_file(fixture("tls/key.pem")).unwrap(),
        );
    let config = Arc::new(config.unwrap());
    let greet = move |stream| {
        rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream)
    };
    let mirror = Mirror::behind("https", greet, |_, _| part(&arxiv(), 0));
    mirror.says("info ogbn-arxiv", 1, &["certificate"]);
    assert!(mirror.requests().is_empty());
    finish(mirror.command("info ogbn-arxiv").env("SSL_CERT_FILE", certificate), 0);
}

#[test]
fn a_socks_proxy_carries_the_download() {
    // It grants a connection to an IPv4 address, and then answers in that address's place.
    let greet = |mut stream: TcpStream| {
        let mut greeting = [0; 2];
        stream.read_exact(&mut greeting).unwrap();
        stream.read_exact(&mut vec![0; greeting[1].into()]).unwrap();
        stream.write_all(&[5, 0]).unwrap();
        stream.read_exact(&mut [0; 10]).unwrap();
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        stream
    };
    let proxy = Mirror::behind("socks5", greet, |_, _| part(&arxiv(), 0));
    let mirror = Mirror::serving(arxiv());
    finish(mirror.command("info ogbn-arxiv").env("ALL_PROXY", &proxy.url), 0);
    assert_eq!([proxy.requests().len(), mirror.requests().len()], [1, 0]);
}

#[test]
fn a_path_wins_over_a_name_and_a_mistyped_name_gets_a_hint() {
    let mirror = Mirror::serving(Vec::new());
    mirror.sandbox.remarks("generate demo --out cora");
    assert_eq!(mirror.nodes("cora"), 4000);
    mirror.says("info pubmde", 1, &["does not exist", "did you mean pubmed?", "ogbn-arxiv"]);
    assert!(mirror.requests().is_empty());
}
