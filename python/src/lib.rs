//! The native part of the Python package. It only carries values across: the package's Python files
//! give it its manners, and the `vrgnn` crate does the work.

mod arrays;
mod errors;
mod job;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use vrgnn::machine::CountingAllocator;
use vrgnn::{Folder, Output};

use arrays::NamedArray;
use errors::raise;
use job::{Hooks, abandonable, followed};

/// It counts only this module's memory, which `memory_limit` is about.
#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Keys and values, as flags spell them.
type Pairs = Vec<(String, String)>;

#[pyclass(frozen)]
struct Settings(vrgnn::Settings);

#[pymethods]
impl Settings {
    #[new]
    fn new(pairs: Pairs, file: Option<PathBuf>) -> PyResult<Self> {
        let empty = vrgnn::Settings::default();
        let start = file.into_iter().fold(empty, vrgnn::Settings::with_file);
        let settings =
            pairs.iter().try_fold(start, |settings, (key, value)| settings.with(key, value));
        settings.map(Settings).map_err(raise)
    }
}

#[pyclass(frozen)]
struct Options(vrgnn::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        pairs: Pairs,
        settings: &Settings,
        like: Option<&Model>,
        needs_labels: bool,
    ) -> PyResult<Self> {
        let start = vrgnn::Options::default().within(&settings.0).map_err(raise)?;
        let start =
            like.into_iter().fold(start, |options, model| options.like(&model.0, needs_labels));
        let options =
            pairs.iter().try_fold(start, |options, (key, value)| options.with(key, value));
        options.map(Options).map_err(raise)
    }
}

#[pyclass(frozen)]
struct Dataset(vrgnn::Dataset);

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, options: &Options) -> PyResult<Self> {
        let options = options.0.clone();
        abandonable(py, move || vrgnn::Dataset::open(options.at(path))).map(Dataset)
    }

    #[staticmethod]
    fn from_arrays(py: Python, arrays: Vec<NamedArray>, options: &Options) -> PyResult<Self> {
        let options = options.0.clone();
        abandonable(py, move || vrgnn::Dataset::from_arrays(&arrays::streamed(&arrays), &options))
            .map(Dataset)
    }

    #[staticmethod]
    fn from_tables(
        py: Python,
        edges: Vec<PathBuf>,
        nodes: Vec<PathBuf>,
        options: &Options,
    ) -> PyResult<Self> {
        let options = options.0.clone();
        abandonable(py, move || vrgnn::Dataset::from_tables(&edges, &nodes, &options)).map(Dataset)
    }

    fn save(&self, py: Python, path: PathBuf, force: bool) -> PyResult<()> {
        let dataset = self.0.clone();
        abandonable(py, move || dataset.save(path, force))
    }

    fn nodes(&self) -> usize {
        self.0.nodes()
    }

    fn predicted_nodes(&self) -> usize {
        self.0.predicted_nodes()
    }

    fn node_ids(&self) -> Vec<String> {
        self.0.node_ids().collect()
    }

    fn class_names(&self) -> Vec<String> {
        self.0.class_names().to_vec()
    }

    fn remarks(&self) -> Vec<String> {
        self.0.remarks().to_vec()
    }

    /// As JSON.
    fn edge_reading(&self) -> String {
        serde_json::json!(self.0.edge_reading()).to_string()
    }

    fn summary(&self) -> String {
        self.0.summary()
    }
}

#[pyclass(frozen)]
struct Model(Arc<vrgnn::Model>);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        Ok(Model(vrgnn::Model::load(path).map_err(raise)?.into()))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        Ok(Model(vrgnn::Model::from_bytes(bytes.to_vec()).map_err(raise)?.into()))
    }

    fn save(&self, path: PathBuf, force: bool) -> PyResult<()> {
        if force { self.0.save_over(path) } else { self.0.save(path) }.map_err(raise)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.to_bytes().map_err(raise)?))
    }

    /// The rows' values, NumPy's name for their type, and their width.
    fn infer<'py>(
        &self,
        py: Python<'py>,
        dataset: &Dataset,
        nodes: Option<Vec<usize>>,
        embeds: bool,
        settings: &Settings,
        hooks: Hooks,
    ) -> PyResult<(Bound<'py, PyByteArray>, &'static str, usize)> {
        let output = if embeds { Output::Embeddings } else { Output::Remainders };
        let offsets = if embeds { Vec::new() } else { self.0.offsets() };
        let model = self.0.clone();
        let dataset = dataset.0.clone();
        let settings = settings.0.clone();
        let rows = followed(py, hooks, move |observer| {
            let prediction = vrgnn::Prediction::from(&settings).nodes(nodes.as_deref());
            model.predict(&dataset, prediction.output(output).observer(observer))
        })?;
        let width = self.0.width(output);
        if offsets.is_empty() {
            return Ok((PyByteArray::new(py, bytemuck::cast_slice(&rows)), "float32", width));
        }
        let with_offsets = rows.iter().zip(offsets.iter().cycle());
        let precise = Vec::from_iter(with_offsets.map(|(&rest, offset)| f64::from(rest) + offset));
        Ok((PyByteArray::new(py, bytemuck::cast_slice(&precise)), "float64", width))
    }

    fn predicted_nodes(&self, dataset: &Dataset) -> usize {
        self.0.predicted_nodes(&dataset.0)
    }

    /// Each node's best new links, or with `similar` the nodes of that kind that are most like it.
    fn matches(
        &self,
        py: Python,
        dataset: &Dataset,
        wanted: (usize, Option<Vec<String>>),
        among: (bool, Option<String>),
        settings: &Settings,
        hooks: Hooks,
    ) -> PyResult<Matches> {
        let (count, nodes) = wanted;
        let (similar, kind) = among;
        let model = self.0.clone();
        let dataset = dataset.0.clone();
        let settings = settings.0.clone();
        let found = followed(py, hooks, move |observer| {
            let top = vrgnn::Top { count, nodes: nodes.as_deref(), settings: &settings };
            match similar {
                true => model.similar(&dataset, top, kind.as_deref(), observer),
                false => model.top_links(&dataset, top, observer),
            }
        })?;
        Ok((found.nodes, found.ranks, found.targets, found.scores, found.have_integer_ids))
    }

    fn score_pairs(
        &self,
        py: Python,
        dataset: &Dataset,
        pairs: Vec<[String; 2]>,
        settings: &Settings,
        hooks: Hooks,
    ) -> PyResult<Vec<f32>> {
        let model = self.0.clone();
        let dataset = dataset.0.clone();
        let settings = settings.0.clone();
        followed(py, hooks, move |observer| {
            model.score_pairs(&dataset, &pairs, &settings, observer)
        })
    }

    /// As JSON.
    fn evaluate(
        &self,
        py: Python,
        dataset: &Dataset,
        settings: &Settings,
        hooks: Hooks,
    ) -> PyResult<String> {
        let model = self.0.clone();
        let dataset = dataset.0.clone();
        let settings = settings.0.clone();
        Ok(followed(py, hooks, move |observer| model.evaluate(&dataset, &settings, observer))?.json)
    }
}

/// The fields of [`vrgnn::Matches`].
type Matches = (Vec<String>, Vec<u32>, Vec<String>, Vec<f32>, [bool; 2]);

/// The model, the report, and the rest as JSON.
type Trained = (Model, String, String);

fn unpack(trained: vrgnn::Trained) -> Trained {
    let vrgnn::Trained { model, val, test, metric, best_epoch, history, report, .. } = trained;
    let figures = serde_json::json!({
        "val": val, "test": test, "metric": metric, "best_epoch": best_epoch, "history": history,
    });
    (Model(model.into()), report, figures.to_string())
}

fn folder(out: Option<&Path>, force: bool) -> Folder<'_> {
    out.map_or(Folder::None, if force { Folder::Replaced } else { Folder::New })
}

#[pyfunction]
fn train(
    py: Python,
    dataset: &Dataset,
    settings: &Settings,
    out: Option<PathBuf>,
    force: bool,
    hooks: Hooks,
) -> PyResult<Trained> {
    let dataset = dataset.0.clone();
    let settings = settings.0.clone();
    let work = move |observer: &mut dyn vrgnn::Observer| {
        let training = vrgnn::Training::from(&settings).folder(folder(out.as_deref(), force));
        vrgnn::train(&dataset, training.observer(observer))
    };
    followed(py, hooks, work).map(unpack)
}

#[pyfunction]
fn resume(
    py: Python,
    folder: PathBuf,
    dataset: Option<&Dataset>,
    settings: &Settings,
    hooks: Hooks,
) -> PyResult<Trained> {
    let dataset = dataset.map(|dataset| dataset.0.clone());
    let settings = settings.0.clone();
    followed(py, hooks, move |observer| {
        vrgnn::resume(&folder, dataset.as_ref(), &settings, observer)
    })
    .map(unpack)
}

#[pyclass(frozen)]
struct Study(vrgnn::Study);

#[pymethods]
impl Study {
    #[new]
    fn new(
        variants: Vec<String>,
        grid: Vec<String>,
        seeds: Option<NonZeroU32>,
        target: Option<f64>,
        takes_all_splits: bool,
    ) -> Self {
        let mut study = vrgnn::Study::default();
        study.variants = variants;
        study.grid = grid;
        study.seeds = seeds;
        study.target = target;
        study.takes_all_splits = takes_all_splits;
        Study(study)
    }
}

/// The result, as JSON.
#[pyfunction]
fn compare(
    py: Python,
    dataset: &Dataset,
    settings: &Settings,
    study: &Study,
    out: Option<PathBuf>,
    force: bool,
    hooks: Hooks,
) -> PyResult<String> {
    let dataset = dataset.0.clone();
    let settings = settings.0.clone();
    let study = study.0.clone();
    let vrgnn::Compared { variants, runs, best, table, report, .. } =
        followed(py, hooks, move |observer| {
            vrgnn::compare(&dataset, &settings, &study, folder(out.as_deref(), force), observer)
        })?;
    let result = serde_json::json!({
        "variants": variants, "runs": runs, "best": best, "table": table, "report": report,
    });
    Ok(result.to_string())
}

/// The name, heading, help and choices of each setting, or of each of import's options.
#[pyfunction]
fn keys(of_import: bool) -> Vec<(String, String, String, Vec<String>)> {
    let keys = if of_import { vrgnn::Options::keys() } else { vrgnn::Settings::keys() };
    keys.into_iter().map(|key| (key.name, key.heading, key.help, key.choices)).collect()
}

/// The `vrgnn` command, which takes the process for its own.
#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| vrgnn::cli::main(arguments));
    // Only a Rust program does this by itself as it ends.
    let _ = std::io::stdout().flush();
    status
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Settings>()?;
    module.add_class::<Options>()?;
    module.add_class::<Dataset>()?;
    module.add_class::<Model>()?;
    module.add_class::<Study>()?;
    module.add_function(wrap_pyfunction!(compare, module)?)?;
    module.add_function(wrap_pyfunction!(train, module)?)?;
    module.add_function(wrap_pyfunction!(resume, module)?)?;
    module.add_function(wrap_pyfunction!(keys, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)
}
