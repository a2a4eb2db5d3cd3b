//! Hands tasks to the pool's threads, each with scratch memory of its own.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::Instructions;
use super::buffer::Scratch;

/// Enough rows that taking a task costs nothing, and few enough that a hub delays little else.
pub const TASK_ROWS: usize = 64;

pub struct Workers {
    instructions: Instructions,
    scratch: Vec<Scratch>,
}

impl Workers {
    pub fn new(instructions: Instructions) -> Self {
        assert!(instructions.are_present(), "no {instructions} here");
        Workers { instructions, scratch: Vec::new() }
    }

    /// Always ones that the processor has.
    pub fn instructions(&self) -> Instructions {
        self.instructions
    }

    /// Cuts `0..len` into ranges of `step`, and calls `work` once for each, with `scratch_len`
    /// floats. Mark `work` `#[inline(always)]` to have it compiled for the vector instructions.
    pub fn run(
        &mut self,
        len: usize,
        step: usize,
        scratch_len: usize,
        work: impl Fn(Range<usize>, &mut [f32]) + Sync,
    ) {
        let instructions = self.instructions;
        self.distribute(len.div_ceil(step), scratch_len, &|task, scratch| {
            let range = task * step..len.min((task + 1) * step);
            // SAFETY: `new` checked that the processor has these instructions.
            unsafe {
                instructions.vectorized(
                    #[inline(always)]
                    || work(range, scratch),
                );
            }
        });
    }

    fn distribute(
        &mut self,
        tasks: usize,
        scratch_len: usize,
        work: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) {
        let threads = rayon::current_num_threads().min(tasks);
        if self.scratch.len() < threads {
            self.scratch.resize_with(threads, Scratch::default);
        }
        let next = AtomicUsize::new(0);
        let drain = |scratch: &mut Scratch| {
            let scratch = scratch.take(scratch_len);
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&task| task < tasks)
                .for_each(|task| work(task, scratch));
        };
        match &mut self.scratch[..threads] {
            [only] => drain(only),
            several => several.par_iter_mut().with_max_len(1).for_each(drain),
        }
    }
}

/// Cuts scratch memory into rows of one length.
#[inline(always)]
pub fn scratch_rows<const N: usize>(scratch: &mut [f32], len: usize) -> [&mut [f32]; N] {
    let mut rows = scratch.chunks_exact_mut(len);
    std::array::from_fn(|_| rows.next().expect("the task asked for enough scratch"))
}

/// A slice of which several tasks each write their own part.
pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is unsafe, and its caller keeps threads apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Disjoint { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// For a part that is not one run of elements.
    #[inline(always)]
    pub fn pointer(&self, index: usize) -> *mut T {
        self.start.wrapping_add(index)
    }

    /// # Safety
    /// No other part that overlaps this one may be in use.
    #[inline(always)]
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is in bounds, and the caller vouches that nobody else uses it.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
