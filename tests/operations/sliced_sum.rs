//! The CPU sums a dense block a slice of the columns at a time, with the bits of whole rows.

use vrgnn::backend::cpu::Cpu;
use vrgnn::backend::{Backend, Precision};
use vrgnn::config::Config;
use vrgnn::data::{Dataset, Features, Graph, Labels, Split};
use vrgnn::model::Inputs;
use vrgnn::random::{Key, Purpose};
use vrgnn::train::{Step, Task};

const NODES: u32 = 300;
/// Wide enough to be sliced, and no whole number of slices.
const WIDTH: usize = 267;

/// One step's gradients on a complete graph, whose rows are longer than a chunk of edges.
fn gradients<B: Backend>(backend: &mut B, flags: &str) -> Vec<f32> {
    let edges = Vec::from_iter((0..NODES).flat_map(|a| (0..a).map(move |b| [a, b])));
    let cell = |cell: usize| Key::new(0, Purpose::Check, 0).at(cell as u64).unit() - 0.5;
    let dataset = Dataset::new(
        Graph::from_edges(NODES as usize, &edges, false),
        Features::from_rows(&Vec::from_iter((0..NODES as usize * WIDTH).map(cell)), WIDTH),
        Labels::Single(Vec::from_iter((0..NODES as i32).map(|node| node % 3)).into()),
        3,
        Split::from([Vec::from_iter(0..40), vec![], vec![]]),
    );
    let config = Config::from_flags(&format!("--normalize none --activation elu {flags}")).unwrap();
    let task = Task::new(&dataset, &config).unwrap();
    let mut inputs = Inputs::new(backend, task.subject(), &task.feature_readers()).unwrap();
    inputs.load(backend, task.subject()).unwrap();
    let mut step = Step::new(backend, &task).unwrap();
    step.set_weights(backend, &task.architecture().initial_weights(0)).unwrap();
    backend.write(&mut step.sampler.order, 0, &task.split().train).unwrap();
    step.run(backend, &inputs);
    step.read_gradients(backend).unwrap()
}

#[test]
#[cfg(feature = "cuda")]
fn sliced_backward_passes_agree_with_cuda() {
    for model in ["gcn", "sage"] {
        let flags = format!("--model {model} --hidden {WIDTH} --sampler full --head=false");
        let cpu = gradients(&mut Cpu::new(Precision::F32), &flags);
        let cuda = gradients(&mut crate::emulator::open(Precision::F32), &flags);
        // The first weights, which only the backward aggregation reaches.
        let (cpu, cuda) = (&cpu[..WIDTH * WIDTH], &cuda[..WIDTH * WIDTH]);
        let largest = cuda.iter().fold(0f32, |largest, gradient| largest.max(gradient.abs()));
        assert!(cpu.iter().zip(cuda).all(|(a, b)| (a - b).abs() < 1e-4 * largest), "{model}");
    }
}

#[test]
fn slices_give_the_bits_of_whole_rows() {
    for model in ["gcn", "sage"] {
        // The exact first layer reads the graph's own edges, and is never sliced.
        let [sliced, whole] = ["ladies", "full"].map(|sampler| {
            gradients(
                &mut Cpu::new(Precision::F32),
                &format!("--model {model} --hidden 8 --sampler {sampler}"),
            )
        });
        assert!(sliced == whole && whole.iter().any(|&gradient| gradient != 0.0), "{model}");
    }
}
