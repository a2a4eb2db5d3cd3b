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

use super::{Origin, Progress};
use crate::backend::{AnyBuffer, Element, Memory, NONE, Named};
use crate::cluster::World;
use crate::model::TensorFile;

const CHECKPOINT_VERSION: u32 = 1;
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
}

/// The buffers that a checkpoint holds.
pub struct State<'a, M: Memory> {
    /// The same on every rank.
    pub common: Vec<Named<'a, M>>,
    /// Stored for all ranks, under a first dimension that counts them.
    pub own: Vec<Named<'a, M>>,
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
    state: &State<M>,
    best_weights: &[f32],
    file: &mut dyn Write,
) -> Result<()> {
    let common = state.common.iter().map(|named| (named, named.shape.clone(), World::ALONE));
    let buffers = common
        .chain(state.own.iter().map(|named| (named, of_all_ranks(world, &named.shape), world)));
    let listed =
        buffers.clone().map(|(named, shape, _)| (named.name.as_str(), dtype(&named.buffer), shape));
    let listed = listed.chain([
        (BEST_WEIGHTS, Dtype::F32, vec![best_weights.len()]),
        (CHECKSUM, Dtype::U32, vec![1]),
    ]);
    let infos = listed.scan(0, |end, (name, dtype, shape)| {
        let start = *end;
        *end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        Some((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, *end) }))
    });
    let metadata = TensorFile::metadata("checkpoint", CHECKPOINT_VERSION, &snapshot)?;
    let mut header = serde_json::to_vec(&Metadata::new(metadata, infos.collect())?)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    let mut file = CrcWriter::new(file);
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for (Named { shape, buffer, .. }, _, holders) in buffers {
        let (len, mut write) =
            (shape.iter().product(), |bytes: &[u8]| holders.funnel(bytes, &mut file));
        match buffer {
            AnyBuffer::F32(buffer) => write(cast_slice(&memory.inspect::<f32>(buffer, len)?))?,
            AnyBuffer::Bf16(buffer) => write(cast_slice(&memory.inspect::<bf16>(buffer, len)?))?,
            AnyBuffer::Index(buffer, _) => write(cast_slice(&memory.inspect::<u32>(buffer, len)?))?,
        }
    }
    file.write_all(cast_slice(best_weights))?;
    Ok(file.write_all(&file.crc().sum().to_le_bytes())?)
}

pub struct Checkpoint {
    file: TensorFile,
    pub snapshot: Snapshot,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path)?;
        let checkpoint =
            Checkpoint { snapshot: file.contents("checkpoint", CHECKPOINT_VERSION)?, file };
        let (contents, checksum) = checkpoint.file.bytes.split_at(checkpoint.file.bytes.len() - 4);
        let mut crc = Crc::new();
        crc.update(contents);
        ensure!(crc.sum().to_le_bytes() == checksum, checkpoint.damage("its checksum is wrong"));
        Ok(checkpoint)
    }

    pub fn damage(&self, cause: &str) -> String {
        format!(
            "{} is damaged: {cause}; remove it to train again from the start",
            self.file.path.display()
        )
    }

    fn values<T: Element>(&self, name: &str, shape: &[usize], dtype: Dtype) -> Result<&[T]> {
        let (found, bytes) = self.file.tensor(name, shape)?;
        let values = bytemuck::try_cast_slice(bytes).ok().filter(|_| found == dtype);
        values.with_context(|| self.damage(&format!("`{name}` is not {dtype}")))
    }

    /// `len` is 0 if no epoch has been the best yet.
    pub fn best_weights(&self, len: usize) -> Result<Vec<f32>> {
        self.values(BEST_WEIGHTS, &[len], Dtype::F32).map(<[f32]>::to_vec)
    }

    pub fn restore<M: Memory>(&self, memory: &mut M, world: World, state: State<M>) -> Result<()> {
        let common = state.common.into_iter().map(|named| (named.shape.clone(), 0, named));
        let own = state
            .own
            .into_iter()
            .map(|named| (of_all_ranks(world, &named.shape), world.rank, named));
        common.chain(own).try_for_each(|(stored, rank, Named { name, shape, buffer })| {
            let (dtype, len) = (dtype(&buffer), shape.iter().product::<usize>());
            let part = rank * len..(rank + 1) * len;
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
