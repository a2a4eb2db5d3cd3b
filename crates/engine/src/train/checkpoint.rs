//! `checkpoint.safetensors`: all that a run needs to go on to the same bits.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::cast_slice;
use flate2::{Crc, CrcWriter};
use half::bf16;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::{Deserialize, Serialize};
use vrgnn_store::{Dataset, padded};

use super::describe::describe;
use super::{Origin, Progress};
use crate::backend::{AnyBuffer, Element, Memory, NONE, Named};
use crate::cluster::World;
use crate::config::Config;
use crate::model::{
    Architecture, Description, Envelope, Layout, Population, Scaling, Shelf, Sight, Tensor,
    TensorFile,
};

const FORMAT: &str = "checkpoint";
const VERSION: u32 = 3;
const BEST_WEIGHTS: &str = "best_weights";
/// The last tensor: the CRC-32 of every byte before it.
const CHECKSUM: &str = "checksum";

/// What a checkpoint holds beside its tensors.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub data: Origin,
    /// As in `config.toml`.
    pub config: String,
    pub ranks: usize,
    pub progress: Progress,
    /// Since version 3, so that nothing is fitted again and the `--init` model may be gone.
    #[serde(default)]
    pub model: Option<Description>,
    /// Version 2 has only this of it, and only under `--keep-scaling`.
    #[serde(default)]
    pub kept_scaling: Option<Scaling>,
}

/// The buffers that a checkpoint holds.
pub struct State<'a, M: Memory> {
    /// Flat vectors, the same on every rank. Each is stored as the model's tensors, under its prefix.
    pub common: Vec<(&'static str, &'a mut M::Buffer<f32>)>,
    /// How those lie on the device.
    pub layout: Layout,
    /// Stored for all ranks, under a first dimension that counts them.
    pub own: Vec<Named<'a, M>>,
}

/// The tensors that are stored under a prefix. Each rank stores the current running figures itself.
fn tensors_under(prefix: &str, architecture: &Architecture) -> Vec<Tensor> {
    let mut tensors = architecture.tensors();
    tensors.retain(|tensor| tensor.is_trained || prefix == BEST_WEIGHTS);
    tensors
}

fn prefixed(prefix: &str, tensor: &Tensor) -> String {
    format!("{prefix}.{}", tensor.name)
}

fn of_all_ranks(world: World, shape: &[usize]) -> Vec<usize> {
    [&[world.size], shape].concat()
}

fn dtype<M: Memory>(buffer: &AnyBuffer<M>) -> Dtype {
    match buffer {
        AnyBuffer::F32(_) => Dtype::F32,
        AnyBuffer::Bf16(_) => Dtype::BF16,
        AnyBuffer::Index(..) => Dtype::U32,
    }
}

/// Streams a tensor at a time, because a history can be most of the machine's memory. Every rank
/// calls this, and only the first has a snapshot and a file that gets it all.
pub fn write<M: Memory>(
    memory: &mut M,
    world: World,
    snapshot: Option<&Snapshot>,
    architecture: &Architecture,
    state: &State<M>,
    best_weights: &[f32],
    file: &mut dyn Write,
) -> Result<()> {
    let best = (!best_weights.is_empty()).then_some(BEST_WEIGHTS);
    let prefixes = state.common.iter().map(|&(prefix, _)| prefix).chain(best);
    let common = prefixes.flat_map(|prefix| {
        let tensors = tensors_under(prefix, architecture).into_iter();
        tensors.map(move |tensor| (prefixed(prefix, &tensor), Dtype::F32, tensor.shape))
    });
    let own = state
        .own
        .iter()
        .map(|named| (named.name.clone(), dtype(&named.buffer), of_all_ranks(world, &named.shape)));
    let listed = common.chain(own).chain([(CHECKSUM.to_owned(), Dtype::U32, vec![1])]);
    let infos = listed.scan(0, |end, (name, dtype, shape)| {
        let start = *end;
        *end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        Some((name, TensorInfo { dtype, shape, data_offsets: (start, *end) }))
    });
    let metadata = Envelope::new(FORMAT, VERSION, &snapshot)?.to_metadata()?;
    let mut header = serde_json::to_vec(&Metadata::new(metadata, infos.collect())?)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    let mut file = CrcWriter::new(file);
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    let mut write_tensors = |prefix, flat: &[f32]| {
        tensors_under(prefix, architecture)
            .iter()
            .try_for_each(|tensor| file.write_all(cast_slice(&tensor.extract(flat))))
    };
    for (prefix, buffer) in &state.common {
        let on_device = memory.inspect(buffer, architecture.flat_len())?;
        write_tensors(prefix, &state.layout.for_host(on_device))?;
    }
    best.map_or(Ok(()), |prefix| write_tensors(prefix, best_weights))?;
    for Named { shape, buffer, .. } in &state.own {
        let len = shape.iter().product();
        let mut write = |bytes: &[u8]| world.funnel(bytes, &mut file);
        match buffer {
            AnyBuffer::F32(buffer) => write(cast_slice(&memory.inspect::<f32>(buffer, len)?))?,
            AnyBuffer::Bf16(buffer) => write(cast_slice(&memory.inspect::<bf16>(buffer, len)?))?,
            AnyBuffer::Index(buffer, _) => write(cast_slice(&memory.inspect::<u32>(buffer, len)?))?,
        }
    }
    Ok(file.write_all(&file.crc().sum().to_le_bytes())?)
}

pub struct Checkpoint {
    file: TensorFile,
    version: u32,
    pub snapshot: Snapshot,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(TensorFile::map(path)?)
    }

    pub(super) fn of(file: TensorFile) -> Result<Self> {
        let envelope = file.envelope(FORMAT, VERSION)?;
        let checkpoint =
            Checkpoint { version: envelope.version, snapshot: file.parse(envelope)?, file };
        let (contents, checksum) = checkpoint.file.bytes.split_at(checkpoint.file.bytes.len() - 4);
        let mut crc = Crc::new();
        crc.update(contents);
        ensure!(crc.sum().to_le_bytes() == checksum, checkpoint.damage("its checksum is wrong"));
        let model = checkpoint.snapshot.model.as_ref();
        ensure!(
            model.is_none_or(Description::is_sound),
            checkpoint.damage("it contradicts itself")
        );
        Ok(checkpoint)
    }

    /// That of the model which it trains.
    pub fn description(
        &self,
        dataset: &Dataset,
        config: &Config,
        population: Population,
    ) -> Result<Description> {
        let description = match &self.snapshot.model {
            Some(model) => model.clone(),
            None => self.description_before_version_3(dataset, config, population)?,
        };
        let architecture = Architecture::for_data(config, dataset, Some(&description.architecture));
        ensure!(
            description.architecture == architecture && description.is_sound(),
            self.damage("its model, its settings and its data disagree")
        );
        Ok(description)
    }

    fn description_before_version_3(
        &self,
        dataset: &Dataset,
        config: &Config,
        population: Population,
    ) -> Result<Description> {
        let population = Population { sight: Sight::AsBeforeCheckpoint3, ..population };
        let mut description = describe(dataset, config, population, None, Shelf::NONE)?;
        description.metric = description.metric.as_release_2_meant_it(description.multi_label);
        if let Some(kept) = &self.snapshot.kept_scaling {
            description.scaling = kept.clone();
        }
        Ok(description)
    }

    pub fn damage(&self, cause: &str) -> String {
        format!(
            "{} is damaged: {cause}; copy it again, or go on from the run's model with --init",
            self.file.path.display()
        )
    }

    fn values<T: Element>(&self, name: &str, shape: &[usize], dtype: Dtype) -> Result<&[T]> {
        let (found, bytes) = self.file.tensor(name, shape)?;
        let values = bytemuck::try_cast_slice(bytes).ok().filter(|_| found == dtype);
        values.with_context(|| self.damage(&format!("`{name}` is not {dtype}")))
    }

    /// The flat vector that is stored under this prefix.
    fn flat(&self, prefix: &str, architecture: &Architecture) -> Result<Vec<f32>> {
        let tensors = tensors_under(prefix, architecture);
        let mut flat = vec![0.0; architecture.flat_len()];
        if self.version == 1 {
            self.unpack_version_1(prefix, &tensors, &mut flat)?;
            return Ok(flat);
        }
        for tensor in &tensors {
            let values = self.values(&prefixed(prefix, tensor), &tensor.shape, Dtype::F32)?;
            tensor.insert(&mut flat, values.iter().copied());
        }
        Ok(flat)
    }

    /// Version 1 has one vector of all the tensors in turn. Each run of a tensor's values is padded,
    /// and so is a matrix's number of rows.
    fn unpack_version_1(&self, name: &str, tensors: &[Tensor], flat: &mut [f32]) -> Result<()> {
        let stored_len = |tensor: &Tensor| match tensor.shape[..] {
            [rows, columns] => padded(rows) * (columns / tensor.run) * padded(tensor.run),
            _ => padded(tensor.run),
        };
        let len = tensors.iter().map(stored_len).sum();
        let mut rest = self.values::<f32>(name, &[len], Dtype::F32)?;
        for tensor in tensors {
            let (stored, later) = rest.split_at(stored_len(tensor));
            let runs = stored.chunks(padded(tensor.run));
            tensor.insert(flat, runs.flat_map(|run| &run[..tensor.run]).copied());
            rest = later;
        }
        Ok(())
    }

    /// `None` if no epoch has been the best yet.
    pub fn best_weights(&self, architecture: &Architecture) -> Result<Option<Vec<f32>>> {
        let best = self.snapshot.progress.epochs.iter().find_map(|epoch| epoch.val);
        best.map(|_| self.flat(BEST_WEIGHTS, architecture)).transpose()
    }

    pub fn restore<M: Memory>(
        &self,
        memory: &mut M,
        world: World,
        architecture: &Architecture,
        state: State<M>,
    ) -> Result<()> {
        for (prefix, buffer) in state.common {
            memory.write(buffer, 0, &state.layout.for_device(&self.flat(prefix, architecture)?))?;
        }
        state.own.into_iter().try_for_each(|Named { name, shape, buffer }| {
            let stored = of_all_ranks(world, &shape);
            let dtype = dtype(&buffer);
            let len = shape.iter().product::<usize>();
            let part = world.rank * len..(world.rank + 1) * len;
            match buffer {
                AnyBuffer::F32(buffer) => {
                    memory.write(buffer, 0, &self.values::<f32>(&name, &stored, dtype)?[part])
                }
                AnyBuffer::Bf16(buffer) => {
                    memory.write(buffer, 0, &self.values::<bf16>(&name, &stored, dtype)?[part])
                }
                AnyBuffer::Index(buffer, bound) => {
                    let indices = &self.values::<u32>(&name, &stored, dtype)?[part];
                    let in_range =
                        indices.iter().all(|&index| index == NONE || (index as usize) < bound);
                    ensure!(in_range, self.damage(&format!("`{name}` is out of range")));
                    memory.write(buffer, 0, indices)
                }
            }
        })
    }
}
