//! Each metric against a count over all candidates, for scores of which many tie.

use anyhow::Result;
use vrgnn::backend::cpu::Cpu;
use vrgnn::backend::{Home, Precision};
use vrgnn::cluster::World;
use vrgnn::config::LinkScore;
use vrgnn::data::{Links, Metric};
use vrgnn::model::{Detail, Embeddings, Exam, LinkTable, Outputs, Progress, Ranker, Retrieval};

use super::below;
use crate::data::files::Files;
use crate::support::Sandbox;
use crate::tables::table;

const WIDTH: usize = 3;
type Score<'a> = &'a dyn Fn(u32, u32) -> f64;

fn mean(terms: impl Iterator<Item = f64>) -> f64 {
    let terms = Vec::from_iter(terms);
    terms.iter().sum::<f64>() / terms.len() as f64
}

/// `non_links` are for `hits@K`.
fn counted(
    links: &Links,
    part: usize,
    metric: Metric,
    score: Score,
    non_links: &[[u32; 2]],
) -> f64 {
    let is_in =
        |part: usize, link: [u32; 2]| links.parts[part].neighbors_of(link[0]).contains(&link[1]);
    let ranks_of = |source: u32| {
        let is_candidate = |&node: &u32| {
            node != source && (0..part).all(|earlier| !is_in(earlier, [source, node]))
        };
        let scores = Vec::from_iter(
            links.ends.targets.clone().filter(is_candidate).map(|node| score(source, node)),
        );
        let rank = |&target: &u32| {
            scores.iter().filter(|&&other| other >= score(source, target) - 1e-9).count() as u32
        };
        Vec::from_iter(links.parts[part].neighbors_of(source).iter().map(rank))
    };
    let ranks = links.ends.sources.clone().map(ranks_of).filter(|ranks| !ranks.is_empty());
    let gains = |ranks: &[u32], places| -> f64 {
        ranks
            .iter()
            .filter(|&&rank| rank <= places)
            .map(|&rank| 1.0 / f64::from(rank + 1).log2())
            .sum()
    };
    match metric {
        Metric::Recall(places) => {
            mean(ranks.map(|ranks| mean(ranks.iter().map(|&rank| f64::from(rank <= places)))))
        }
        Metric::Ndcg(places) => mean(ranks.map(|ranks| {
            gains(&ranks, places) / gains(&Vec::from_iter(1..=ranks.len() as u32), places)
        })),
        Metric::Hits(places) => {
            let pairs =
                Vec::from_iter(links.of_part(part).filter(|&[a, b]| a < b || !is_in(part, [b, a])));
            assert_eq!(non_links.len(), pairs.len());
            assert!(
                non_links
                    .iter()
                    .all(|&[a, b]| a != b && (0..=part).all(|part| !is_in(part, [a, b])))
            );
            let rivals =
                |own: f64| non_links.iter().filter(|&&[a, b]| score(a, b) >= own - 1e-9).count();
            mean(pairs.iter().map(|&[a, b]| f64::from(rivals(score(a, b)) < places as usize)))
        }
        _ => mean(ranks.flatten().map(|rank| 1.0 / f64::from(rank))),
    }
}

/// Remembers the last pairs that it scored, which are the non-links.
struct Spy<'a>(Retrieval<'a, Cpu>, Vec<[u32; 2]>);

impl Ranker for Spy<'_> {
    fn ranks(&mut self, exam: &Exam, sources: &[u32], progress: Progress) -> Result<Vec<u32>> {
        self.0.ranks(exam, sources, progress)
    }

    fn scores(&mut self, pairs: &[[u32; 2]], progress: Progress) -> Result<Vec<f32>> {
        self.1 = pairs.to_vec();
        self.0.scores(pairs, progress)
    }
}

fn scores_with_baselines(
    links: &Links,
    part: usize,
    metric: Metric,
    values: &[f32],
) -> (LinkTable, Vec<[u32; 2]>) {
    let nodes = &Vec::from_iter(0..(values.len() / WIDTH) as u32);
    let give = |receive: &mut dyn FnMut(Outputs) -> Result<()>| {
        receive(Outputs { nodes, logits: &[], embeddings: values })
    };
    let (embeddings, ()) = Embeddings::collect([nodes.len(), WIDTH], LinkScore::Dot, give).unwrap();
    let cpu = &mut Cpu::new(Precision::F32);
    let mut spy = Spy(Retrieval::new(cpu, &embeddings, Home::Device).unwrap(), Vec::new());
    let exam = Exam::new(links, part, metric, Detail::Full);
    let sums = exam.sums(&mut spy, World::ALONE, &mut |_, _| Ok(())).unwrap();
    let mut table = exam.finish(&sums, World::ALONE).links.unwrap();
    table.add_baselines(links, &mut |_, _| Ok(())).unwrap();
    (table, spy.1)
}

#[test]
fn each_metric_equals_a_count_for_the_model_and_the_baselines() {
    let sandbox = Sandbox::new();
    // The first source has more held-out links than one query takes.
    let ends = |row: usize| [if row < 400 { 0 } else { below(row, 1, 150) }, below(row, 2, 150)];
    let write = |name, header, prefix: &str| {
        sandbox.write(
            name,
            table(header, 1200, |row| format!("n{},{prefix}{}", ends(row)[0], ends(row)[1])),
        );
    };
    write("one.csv", "source,target", "n");
    write("two.csv", "user,item", "i");
    for source in ["one.csv", "one.csv --directed", "two.csv"] {
        let (dataset, _) =
            sandbox.import(&format!("--edges {source} --task links --split-shares 40,30,30"));
        let links = dataset.links.as_ref().unwrap();
        let nodes = dataset.graph.nodes();
        let values = Vec::from_iter((0..nodes * WIDTH).map(|cell| below(cell, 7, 5) as f32 - 2.0));
        let row = |node: u32| &values[node as usize * WIDTH..][..WIDTH];
        let of_model = |a, b| row(a).iter().zip(row(b)).map(|(a, b)| f64::from(a * b)).sum();
        let training = Vec::from_iter(links.of_part(0));
        let popularity =
            |_, target| training.iter().filter(|link| link[1] == target).count() as f64;
        let mut neighbors = vec![std::collections::BTreeSet::new(); nodes];
        for &[a, b] in &training {
            neighbors[a as usize].insert(b as usize);
            neighbors[b as usize].insert(a as usize);
        }
        let shared = |a: usize, b: usize| -> f64 {
            neighbors[a]
                .intersection(&neighbors[b])
                .map(|&between| 1.0 / neighbors[between].len() as f64)
                .sum()
        };
        let allocation = |a: u32, b: u32| match links.ends.are_of_one_kind() {
            true => shared(a as usize, b as usize),
            false => neighbors[a as usize]
                .iter()
                .map(|&it| shared(it, b as usize) / neighbors[it].len() as f64)
                .sum(),
        };
        for (part, metric) in [(1, Metric::Recall(3)), (2, Metric::Ndcg(60)), (2, Metric::Hits(7))]
        {
            let (table, non_links) = scores_with_baselines(links, part, metric, &values);
            assert_eq!(table.rows.len(), 3);
            for ((name, scores), score) in
                table.rows.iter().zip::<[Score; 3]>([&of_model, &popularity, &allocation])
            {
                for (&metric, found) in table.metrics.iter().zip(scores) {
                    let expected = counted(links, part, metric, score, &non_links);
                    assert!(
                        (found.unwrap() - expected).abs() < 1e-12,
                        "{source}: {name}'s {metric} is {found:?}, not {expected}"
                    );
                }
            }
        }
    }
}
