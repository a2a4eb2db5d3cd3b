//! `vrgnn import`: from a source's files to a store.

use std::path::PathBuf;

use crate::data::{ImportOptions, OpenSource, Source, label_warning};
use anyhow::Result;

use super::Limits;
use crate::cli::Output;
use crate::cli::output::remark;

const EPILOGUE: &str = "\
Layouts, recognised from the files:
  arrays    an .npz, or a folder of .npy files: edge_index, x, y, and train_idx or train_mask (val, test alike);
            a sparse x is x_data, x_indices, x_indptr and x_shape
  tables    a folder with files such as edges.csv and nodes.csv, or features.csv and labels.csv
  schema    a .toml file that describes tables, such as the schema.toml of a store
  public    OGB, Planetoid, GraphSAINT, GraphSAGE, LINQS, DGL's Reddit and PPI, CSR and heterophilous .npz

Examples:
  vrgnn import --edges edges.csv --nodes nodes.csv --label class --out graph
  vrgnn import --nodes customers.csv --nodes merchants.csv --edges payments.csv --label defaulted \\
      --edge-summary amount --out graph
  vrgnn import graph/schema.toml --out edited
  vrgnn import graph.npz --directed --out graph
  vrgnn import ogbn-arxiv --out arxiv";

/// Convert a data set, or your own tables, to a memory-mapped store
#[derive(clap::Args)]
#[command(after_help = EPILOGUE)]
pub struct Import {
    /// A schema, a file or folder in a known layout, or a public data set's name
    #[arg(required_unless_present = "edges", conflicts_with_all = ["edges", "nodes"])]
    source: Option<PathBuf>,
    /// A table of edges: CSV, TSV or whitespace-separated, plain or gzipped, or Parquet; repeat it for each kind of edge
    #[arg(long, value_name = "FILE")]
    edges: Vec<PathBuf>,
    /// A table with a row for each node: its id, label, features and split; repeat it for each kind of node
    #[arg(long, value_name = "FILE", requires = "edges")]
    nodes: Vec<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "STORE")]
    out: PathBuf,
    /// Replace the store if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: ImportOptions,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(
    Import { source, edges, nodes, out, force, options, limits }: Import,
    output: Output,
) -> Result<()> {
    let source = match source {
        Some(source) => Source::resolve(&source, &options)?,
        None => Source::tables(&edges, &nodes, &options)?,
    };
    let dataset = limits.apply(|resources| source.import(&out, force, resources))?;
    label_warning(&dataset, 0).iter().for_each(remark);
    super::report(&dataset, 0, &out, output)
}
