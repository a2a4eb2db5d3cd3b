// Adds each row's loss and predicted classes to the counters that
// crates/engine/src/backend/answers.rs describes. They are integers, so their order is free.
//
// Eight lanes own a row, and read its logits again from the cache for each pass. The counters that
// every row adds to are first summed in a block's shared memory.

#include "common/matrix.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 ANSWER_LANES = 8;
constexpr u32 NOT_FINITE_COUNTER = 0;
constexpr u32 RIGHT_NODES_COUNTER = 1;
constexpr u32 FIRST_LOSS_COUNTER = 2;
constexpr u32 FIRST_CLASS_COUNTER = 34;
constexpr u32 COUNTERS_A_CLASS = 4;

struct CountAnswersArgs {
    Rows rows;
    MatrixIn logits;
    // One of these is null. A node has a class, or for each column a flag that is negative if
    // unknown.
    const i32* classes;
    const i8* flags;
    // All are 1 if this is null.
    const float* class_weights;
    u64* counters;
    // It may be null.
    u64* confusion;
};

struct CountNotFiniteArgs {
    const float* values;
    // A multiple of four.
    u64 len;
    u64* count;
};

} // namespace mirrored

namespace {

enum class ClassCount : u32 { Hits, Predicted, Actual, Unknown };

// The same in all of a row's lanes.
struct Judgement {
    float loss;
    bool is_right;
};

DEVICE u32 is_not_finite(float value) { return (__float_as_uint(value) >> 23 & 0xFF) == 0xFF; }

DEVICE u32 answer_lane() { return threadIdx.x % ANSWER_LANES; }

DEVICE void count_for_class(const CountAnswersArgs& args, u32 column, ClassCount count) {
    atomicAdd(&args.counters[FIRST_CLASS_COUNTER + COUNTERS_A_CLASS * column + u32(count)], u64(1));
}

DEVICE float outcome_weight(const CountAnswersArgs& args, u32 outcome) {
    return args.class_weights ? args.class_weights[outcome] : 1.0f;
}

DEVICE Judgement judge_one_class(const CountAnswersArgs& args, const float* logits, u32 node) {
    const u32 width = args.logits.width;
    float own_largest = -INFINITY;
    u32 own_best = NONE;
    for (u32 column = answer_lane(); column < width; column += ANSWER_LANES) {
        if (logits[column] > own_largest) {
            own_largest = logits[column];
            own_best = column;
        }
    }
    const float largest = warp_max<ANSWER_LANES>(own_largest);
    // Of several that tie, the first wins.
    u32 predicted = own_largest == largest ? own_best : NONE;
#pragma unroll
    for (u32 distance = ANSWER_LANES / 2; distance > 0; distance /= 2)
        predicted =
            min(predicted, __shfl_xor_sync(group_mask<ANSWER_LANES>(), predicted, distance));

    // Without the largest one's 1, the sum keeps its digits where the loss is tiny.
    float others = 0.0f;
    for (u32 column = answer_lane(); column < width; column += ANSWER_LANES)
        others += column == predicted ? 0.0f : expf(logits[column] - largest);
    others = warp_sum<ANSWER_LANES>(others);

    const u32 label = args.classes[node];
    if (answer_lane() == 0) {
        count_for_class(args, label, ClassCount::Actual);
        count_for_class(args, predicted, ClassCount::Predicted);
        if (predicted == label) count_for_class(args, label, ClassCount::Hits);
        if (args.confusion) atomicAdd(&args.confusion[label * width + predicted], u64(1));
    }
    return {outcome_weight(args, label) * (largest - logits[label] + log1pf(others)),
            predicted == label};
}

DEVICE Judgement judge_several_classes(const CountAnswersArgs& args, const float* logits,
                                       u32 node) {
    float loss = 0.0f;
    u32 mistakes = 0;
    for (u32 column = answer_lane(); column < args.logits.width; column += ANSWER_LANES) {
        const i32 flag = args.flags[u64(node) * args.logits.width + column];
        if (flag < 0) {
            count_for_class(args, column, ClassCount::Unknown);
            continue;
        }
        const bool actual = flag == 1;
        const bool predicted = logits[column] > 0.0f;
        const float size = fabsf(logits[column]);
        loss += outcome_weight(args, 2 * column + flag) *
                ((actual == predicted ? 0.0f : size) + log1pf(expf(-size)));
        mistakes += actual != predicted;
        if (actual) count_for_class(args, column, ClassCount::Actual);
        if (predicted) count_for_class(args, column, ClassCount::Predicted);
        if (actual && predicted) count_for_class(args, column, ClassCount::Hits);
    }
    return {warp_sum<ANSWER_LANES>(loss), warp_sum<ANSWER_LANES>(mistakes) == 0};
}

DEVICE void add_loss_term(u64* counters, float term) {
    const u32 bits = __float_as_uint(term);
    const u32 exponent = bits >> 23 & 0xFF;
    if (exponent == 0) return;
    const u64 significand = (bits & 0x7FFFFF) | 0x800000;
    atomicAdd(&counters[FIRST_LOSS_COUNTER + exponent / 8], significand << exponent % 8);
}

DEVICE void count_rows(const CountAnswersArgs& args) {
    __shared__ u64 of_block[FIRST_CLASS_COUNTER];
    if (threadIdx.x < FIRST_CLASS_COUNTER) of_block[threadIdx.x] = 0;
    __syncthreads();
    const u32 rows = *args.rows.count;
    for (u32 row = thread_in_grid() / ANSWER_LANES; row < rows;
         row += threads_in_grid() / ANSWER_LANES) {
        const float* logits = row_of<float>(args.logits, row);
        u32 not_finite = 0;
        for (u32 column = answer_lane(); column < args.logits.width; column += ANSWER_LANES)
            not_finite |= is_not_finite(logits[column]);
        if (warp_sum<ANSWER_LANES>(not_finite)) {
            if (answer_lane() == 0) atomicAdd(&of_block[NOT_FINITE_COUNTER], u64(1));
            continue;
        }
        const u32 node = args.rows.nodes[row];
        const Judgement judgement = args.classes ? judge_one_class(args, logits, node)
                                                 : judge_several_classes(args, logits, node);
        if (answer_lane() == 0) {
            add_loss_term(of_block, judgement.loss);
            if (judgement.is_right) atomicAdd(&of_block[RIGHT_NODES_COUNTER], u64(1));
        }
    }
    __syncthreads();
    if (threadIdx.x < FIRST_CLASS_COUNTER && of_block[threadIdx.x])
        atomicAdd(&args.counters[threadIdx.x], of_block[threadIdx.x]);
}

DEVICE void count_values_not_finite(const CountNotFiniteArgs& args) {
    u64 count = 0;
    for (u64 i = thread_in_grid(); i < args.len / 4; i += threads_in_grid()) {
        const float4 four = reinterpret_cast<const float4*>(args.values)[i];
        count += is_not_finite(four.x) + is_not_finite(four.y) + is_not_finite(four.z) +
                 is_not_finite(four.w);
    }
    if (count) atomicAdd(args.count, count);
}

} // namespace

KERNEL(count_answers, CountAnswersArgs, 256, 4, count_rows)
KERNEL(count_not_finite, CountNotFiniteArgs, 256, 4, count_values_not_finite)
