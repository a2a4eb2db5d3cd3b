//! Small data sets, and ways to look into a run.

use serde_json::Value;
use vrgnn::data::{Dataset, Features, Graph, Labels, Split, store};
use vrgnn::random::{Key, Purpose};

use crate::support::Sandbox;

pub const NODES: u32 = 240;
pub const WIDTH: usize = 5;

/// Three classes that the edges and the noisy features both carry. The last node has no edge.
pub fn planted() -> Dataset {
    let key = Key::new(1, Purpose::Check, 0);
    let edges: Vec<[u32; 2]> = (0..4 * (NODES - 1))
        .map(|edge| {
            [edge / 4, edge / 4 % 3 + 3 * key.at(edge).below(u64::from(NODES / 3 - 1)) as u32]
        })
        .collect();
    let feature = |cell: u32| {
        let (node, column) = (cell / WIDTH as u32, cell % WIDTH as u32);
        3.0 * key.at(1_000_000 + cell).unit() + f32::from(node % 3 == column)
    };
    Dataset::new(
        Graph::from_edges(NODES as usize, &edges, false),
        Features::from_rows(&Vec::from_iter((0..NODES * WIDTH as u32).map(feature)), WIDTH),
        Labels::Single(Vec::from_iter((0..NODES as i32).map(|node| node % 3)).into()),
        3,
        Split::from([0..140, 140..190, 190..NODES].map(Vec::from_iter)),
    )
}

/// The same graph with a column for each class, and every seventh entry unknown.
pub fn multi_label() -> Dataset {
    let entry =
        |cell: u32| if cell.is_multiple_of(7) { -1 } else { i8::from(cell / 3 % 3 != cell % 3) };
    Dataset { labels: Labels::Multi(Vec::from_iter((0..3 * NODES).map(entry)).into()), ..planted() }
}

impl Sandbox {
    /// With `planted` in the store `graph`.
    pub fn with_graph() -> Self {
        let sandbox = Sandbox::new();
        sandbox.store("graph", planted());
        sandbox
    }

    pub fn store(&self, name: &str, dataset: Dataset) {
        store::save(dataset, &self.path(name)).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// The last line of a command's JSON.
    pub fn done(&self, arguments: &str) -> Value {
        self.json(arguments).pop().unwrap()
    }

    /// A run's metrics, without what depends on the machine's state.
    pub fn metrics(&self, run: &str) -> Vec<Value> {
        let timeless = |line: &str| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            // These follow the machine and the threads.
            let incidental = ["train_seconds", "eval_seconds", "peak_bytes", "placement"];
            record.as_object_mut().unwrap().retain(|key, _| !incidental.contains(&key.as_str()));
            record
        };
        self.text(&format!("{run}/metrics.jsonl")).lines().map(timeless).collect()
    }

    /// The shape and values of a float32 array.
    pub fn array(&self, name: &str) -> (Vec<u64>, Vec<f32>) {
        let bytes = self.bytes(name);
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
