//! Steps on links, and the light model, against the oracle.

use vrgnn::backend::cpu::Cpu;
use vrgnn::backend::{Backend, Precision};

use super::graphs::{Recipe, SMALL, SPARSE, WIDE};
use super::steps::follow;

const LINKS: Recipe = Recipe { links: true, ..SMALL };
const BASE: &str =
    "--negatives 6 --popular-negatives 0.5 --temperature 0.5 --hide-links --max-steps 5";

const ON_LINKS: [(Recipe, &str); 17] = [
    (LINKS, "--model light --layers 3"),
    (LINKS, "--model light --layers 1 --sampler full --dropout 0.3"),
    // These take every node, in several epochs, and the second builds its blocks once.
    (LINKS, "--model light --layers 3 --sampler full --batch-size 150"),
    (
        LINKS,
        "--model light --sampler full --batch-size 150 --hide-links=false --popular-negatives 0",
    ),
    // This has two groups.
    (
        Recipe { links: true, ..WIDE },
        "--model light --sampler full --batch-size all --temperature 0.1",
    ),
    (Recipe { links: true, ..SPARSE }, "--model light --batch-size 30 --dropout 0.3 --lazy-adam"),
    (
        Recipe { weighted: true, directed: true, ..LINKS },
        "--model light --sampler labor --batch-size 40",
    ),
    (LINKS, "--model light --sampler ladies --batch-size 9"),
    (LINKS, "--model gcn --sampler full --popular-negatives 1"),
    (
        Recipe { weighted: true, ..LINKS },
        "--model sage --batch-size 30 --dropout 0.3 --norm layer --head",
    ),
    (
        Recipe { links: true, ..SPARSE },
        "--model sage --sampler full --batch-size 100 --dropout-first --dropout 0.2",
    ),
    (Recipe { links: true, ..SPARSE }, "--model gcn --layers 1 --sampler full --batch-size 2"),
    (LINKS, "--model gat --heads 3 --batch-size 30"),
    (Recipe { kinds: 3, ..LINKS }, "--model sage --relations kind --batch-size 30"),
    (LINKS, "--model mlp --batch-size 30 --norm batch"),
    (LINKS, "--estimator cv --preaggregate --hide-links=false --batch-size 30"),
    (LINKS, "--estimator spsc --hide-links=false --batch-size 30"),
];

const ON_LABELS: [(Recipe, &str); 3] = [
    (SMALL, "--model light --layers 3"),
    (
        Recipe { multi_label: true, weighted: true, ..SMALL },
        "--model light --sampler full --batch-size all",
    ),
    (SPARSE, "--model light --sampler fastgcn --dropout 0.3 --batch-size 15"),
];

fn follow_all(backend: &mut impl Backend) {
    for (recipe, flags) in ON_LINKS {
        follow(backend, recipe, &format!("{BASE} {flags}"));
    }
    for (recipe, flags) in ON_LABELS {
        follow(backend, recipe, flags);
    }
}

#[test]
fn cpu_follows_the_oracle() {
    follow_all(&mut Cpu::new(Precision::F32));
    follow_all(&mut Cpu::new(Precision::Bf16));
}

#[test]
#[cfg(feature = "cuda")]
fn cuda_follows_the_oracle() {
    follow_all(&mut crate::emulator::open(Precision::F32));
    follow_all(&mut crate::emulator::open(Precision::Bf16));
}
