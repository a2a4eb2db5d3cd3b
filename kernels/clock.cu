// Adds one to the step number.

#include "common/warp.cuh"

inline namespace mirrored {

struct AdvanceClockArgs {
    u32* step;
};

} // namespace mirrored

namespace {

DEVICE void tick(const AdvanceClockArgs& args) {
    if (thread_in_grid() == 0) *args.step += 1;
}

} // namespace

KERNEL(advance_clock, AdvanceClockArgs, 32, 1, tick)
