// Copies a weight of outputs × parts × inputs from one arrangement to another, and to a bf16 shadow
// if there is one.
//
// A thread owns a square of eight outputs and eight inputs, and turns it in its registers. So both
// sides move in runs of 32 bytes, which are whole sectors. Each element is read once.

#include "common/vector.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

// The elements between one output, part or input and the next. The first or the last is 1.
struct Arrangement {
    u64 output_step;
    u64 part_step;
    u64 input_step;
};

struct RearrangeArgs {
    u32 outputs;
    u32 parts;
    u32 inputs;
    const float* from;
    Arrangement from_arrangement;
    float* to;
    // It may be null.
    bf16* shadow;
    Arrangement to_arrangement;
    // Whether the elements are added to those of `to`.
    bool adds;
};

} // namespace mirrored

namespace {

DEVICE bool is_transposed(const Arrangement& arrangement) { return arrangement.input_step != 1; }

// Where a square's eight runs of consecutive elements lie.
struct SquareRuns {
    u64 first;
    u64 step;

    DEVICE SquareRuns(const Arrangement& arrangement, u32 output, u32 part, u32 input)
        : first(output * arrangement.output_step + part * arrangement.part_step +
                input * arrangement.input_step),
          step(is_transposed(arrangement) ? arrangement.input_step : arrangement.output_step) {}
};

DEVICE void copy_squares(const RearrangeArgs& args) {
    const bool flips = is_transposed(args.from_arrangement) != is_transposed(args.to_arrangement);
    const u32 across = args.inputs / 8;
    const u32 squares = args.outputs / 8 * args.parts * across;
    for (u32 index = thread_in_grid(); index < squares; index += threads_in_grid()) {
        const u32 input = index % across * 8;
        const u32 part = index / across % args.parts;
        const u32 output = index / across / args.parts * 8;
        const SquareRuns from(args.from_arrangement, output, part, input);
        const SquareRuns to(args.to_arrangement, output, part, input);
        Float8 square[8];
#pragma unroll
        for (u32 run = 0; run < 8; ++run)
            square[run] = load8(args.from + from.first + run * from.step);
#pragma unroll
        for (u32 run = 0; run < 8; ++run) {
            Float8 x;
#pragma unroll
            for (u32 i = 0; i < 8; ++i) x[i] = flips ? square[i][run] : square[run][i];
            if (args.adds) add(x, load8(args.to + to.first + run * to.step));
            store8(args.to + to.first + run * to.step, x);
            if (args.shadow) store8(args.shadow + to.first + run * to.step, x);
        }
    }
}

} // namespace

KERNEL(rearrange, RearrangeArgs, 128, 4, copy_squares)
