//! Buffers, the order of queued work, and recordings.

use vrgnn::backend::cuda::{Buffer, Cuda};
use vrgnn::backend::{
    Backend, Clock, Device, GemmWeightGradient, Linear, Matrix, Memory, Precision, Rows,
};

use crate::emulator;

#[test]
fn transfers_follow_queued_work() {
    let mut cuda = emulator::open(Precision::F32);
    let mut first = cuda.filled::<u32>(4, 1).unwrap();
    let mut second = cuda.allocate::<u32>(4).unwrap();
    cuda.copy(&first, &mut second);
    cuda.write(&mut first, 1, &[7, 8]).unwrap();
    assert_eq!(cuda.read(&first, 4).unwrap(), [0x0101_0101, 7, 8, 0x0101_0101]);
    assert_eq!(cuda.read(&second, 4).unwrap(), [0x0101_0101; 4]);
}

#[test]
fn a_buffer_outlives_the_work_queued_on_it() {
    let mut cuda = emulator::open(Precision::F32);
    let mut kept = cuda.allocate::<u8>(3).unwrap();
    let dropped = cuda.filled::<u8>(3, 9).unwrap();
    cuda.copy(&dropped, &mut kept);
    drop(dropped);
    assert_eq!(cuda.read(&kept, 3).unwrap(), [9; 3]);
}

#[test]
fn empty_buffers_work() {
    let mut cuda = emulator::open(Precision::F32);
    let from = cuda.filled::<f32>(0, 0).unwrap();
    let mut to = cuda.upload::<f32>(&[]).unwrap();
    cuda.copy(&from, &mut to);
    assert!(cuda.read(&to, 0).unwrap().is_empty());
}

#[test]
fn a_failed_allocation_names_its_cause_and_harms_nothing() {
    let mut cuda = emulator::open(Precision::F32);
    let error = cuda.allocate::<u64>(1 << 40).err().unwrap();
    assert!(format!("{error:#}").contains("out of memory"), "{error:#}");
    let buffer = cuda.upload(&[5u8]).unwrap();
    assert_eq!(cuda.read(&buffer, 1).unwrap(), [5]);
}

#[test]
fn an_overlap_follows_earlier_work_and_precedes_later_work() {
    let mut cuda = emulator::open(Precision::F32);
    let [mut before, mut side, mut main, mut after] =
        [(); 4].map(|()| cuda.allocate::<u8>(1).unwrap());
    let mut work = |cuda: &mut Cuda, byte| {
        cuda.fill_bytes(&mut before, byte);
        cuda.overlap(|cuda| cuda.copy(&before, &mut side), |cuda| cuda.copy(&before, &mut main));
        cuda.copy(&side, &mut after);
    };
    let recording = cuda.record(|cuda| work(cuda, 2)).unwrap().unwrap();
    work(&mut cuda, 1);
    assert_eq!([&main, &after].map(|buffer| cuda.read(buffer, 1).unwrap()), [[1], [1]]);
    // SAFETY: the four buffers are alive.
    unsafe { cuda.replay(&recording) };
    assert_eq!([&main, &after].map(|buffer| cuda.read(buffer, 1).unwrap()), [[2], [2]]);
}

/// A weight gradient passes through scratch between its two launches.
#[test]
fn the_sides_of_an_overlap_have_scratch_of_their_own() {
    let mut cuda = emulator::open(Precision::F32);
    let [nodes, counts] = [0, 1].map(|value| cuda.upload(&[value]).unwrap());
    let rows = Rows { nodes: &nodes, counts: &counts, level: 0, capacity: 1 };
    const REPEATS: usize = 16;
    const LEN: usize = 8 * 8 + 8;
    let [mut side, mut main] = [1.0, 2.0].map(|value| {
        let mut matrix = Matrix::new(&mut cuda, 1, 8).unwrap();
        matrix.write(&mut cuda, 0, &[value; 8]).unwrap();
        (matrix, cuda.allocate::<f32>(REPEATS * LEN).unwrap())
    });
    let square = |cuda: &mut Cuda, (matrix, gradients): &mut (Matrix<Cuda>, Buffer<f32>)| {
        for weight in (0..REPEATS * LEN).step_by(LEN) {
            let (linear, input) = (Linear { weight, bias: weight + 64 }, &*matrix);
            cuda.gemm_weight_gradient(GemmWeightGradient {
                rows,
                gradient: input,
                input,
                linear,
                gradients,
            });
        }
    };
    cuda.overlap(|cuda| square(cuda, &mut side), |cuda| square(cuda, &mut main));
    for ((_, gradients), value) in [(side, 1.0), (main, 2.0)] {
        let expected = [[value * value; 64].as_slice(), &[value; 8]].concat().repeat(REPEATS);
        assert_eq!(cuda.read(&gradients, REPEATS * LEN).unwrap(), expected);
    }
}

#[test]
fn a_profile_times_each_operation() {
    let mut cuda = emulator::open(Precision::F32);
    let [mut side, mut main] = [0, 5].map(|step| Clock::new(&mut cuda, step).unwrap());
    let timings = cuda.profile(|cuda| {
        cuda.overlap(|cuda| cuda.advance_clock(&mut side), |cuda| cuda.advance_clock(&mut main));
    });
    let timings = timings.unwrap();
    assert!(
        timings.len() == 2
            && timings
                .iter()
                .all(|timed| timed.operation == "advance_clock" && timed.seconds > 0.0)
    );
    assert_eq!([side, main].map(|clock| cuda.read(&clock.step, 1).unwrap()), [[1], [6]]);
}

#[test]
fn a_recording_runs_only_when_replayed_and_on_any_thread() {
    let mut cuda = emulator::open(Precision::F32);
    let mut clock = Clock::new(&mut cuda, 10).unwrap();
    let unused = cuda.filled::<u8>(1, 0).unwrap();
    let recording = cuda.record(|cuda| {
        cuda.advance_clock(&mut clock);
        drop(unused);
    });
    let recording = recording.unwrap().unwrap();
    assert_eq!(cuda.read(&clock.step, 1).unwrap(), [10]);
    let replays = std::thread::spawn(move || {
        for _ in 0..3 {
            // SAFETY: the clock is alive.
            unsafe { cuda.replay(&recording) };
        }
        cuda.read(&clock.step, 1).unwrap()
    });
    assert_eq!(replays.join().unwrap(), [13]);
}
