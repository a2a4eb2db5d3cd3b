//! Refuses, by name, the files that people bring in place of a table.

use anyhow::{Result, bail};

/// By a file's first six bytes.
pub fn refuse_binary(file: &str, magic: &[u8]) -> Result<()> {
    let (format, remedy) = match magic {
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            ("a workbook or an archive, not a table", "save the sheet as CSV, or unpack it")
        }
        [0x28, 0xB5, 0x2F, 0xFD, ..]
        | [0xFD, b'7', b'z', b'X', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A'] => ("compressed, but not with gzip", "unpack it first"),
        vrgnn_store::element::MAGIC => {
            ("a .npy array, not a table", "see the array layout in `vrgnn import --help`")
        }
        b"ARROW1" | [b'F', b'E', b'A', b'1', ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => {
            ("an Arrow IPC or Feather file", "write it as Parquet or CSV")
        }
        [b'O', b'b', b'j', 1, ..] => ("an Avro file", "write it as Parquet or CSV"),
        [b'O', b'R', b'C', 0..=0x1F, ..] => ("an ORC file", "write it as Parquet or CSV"),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file", "write its table as Parquet or CSV"),
        [0x80, 2..=5, ..] => ("a Python pickle", "write its table as Parquet or CSV"),
        b"SQLite" => ("an SQLite database", "export its table as CSV"),
        _ => return Ok(()),
    };
    bail!("{file} is {format}; {remedy}")
}

/// By the top of a text file.
pub fn refuse_text(file: &str, head: &[u8]) -> Result<()> {
    const GRAPH: &str = "write its edges and its nodes as two CSV files";
    let lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"%"));
    let mut start = || {
        let line = lines.next().unwrap_or_default();
        String::from_utf8_lossy(&line[..line.len().min(40)]).to_lowercase().replace(' ', "")
    };
    let top = start() + &start();
    let opens_with = |starts: &[&str]| starts.iter().any(|start| top.starts_with(start));
    let (format, remedy) = match () {
        _ if opens_with(&["{\"", "[{"]) => ("JSON or JSON Lines", "write it as CSV or Parquet"),
        _ if opens_with(&["*vertices", "*network"]) => ("a Pajek file", GRAPH),
        _ if opens_with(&["<?xml", "<graphml", "<gexf"]) => ("XML, such as GraphML or GEXF", GRAPH),
        _ if opens_with(&["graph[", "creator\""]) => ("a GML file", GRAPH),
        _ => return Ok(()),
    };
    bail!("{file} is {format}, not a table; {remedy}")
}
