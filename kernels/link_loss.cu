// The softmax cross-entropy of each link's target among its group's negatives, on cosines over a
// temperature, and its gradient by slot. It computes in float32 in every precision.
//
//   units     a warp scales a slot's embedding to length 1
//   scores    a block owns a tile of a group's sources times its negatives
//   softmax   a warp turns a link's cosines into their gradients
//   products  a block owns a tile of the sources' or the negatives' gradients
//   finish    a warp adds a slot's own pair's term, and takes its gradient back through the scaling
//
// A link moves about 50 bytes a column and 24 a negative. Tiles sum in ascending depth, and a
// warp's lanes in a fixed tree.

#include "common/links.cuh"
#include "common/tile.cuh"

inline namespace mirrored {

constexpr u32 LINK_THREADS = 256;

struct LinkLossArgs {
    const u32* counts;
    const u32* places;
    u32 negatives;
    MatrixIn embeddings;
    float temperature;
    float least_squared_length;
    // By slot: its unit, what its embedding was multiplied by, and the unit's gradient.
    MatrixOut units;
    float* factors;
    MatrixOut of_units;
    // By link: its cosines and then their gradients, the gradient of its target's, and its loss.
    MatrixOut scores;
    float* of_targets;
    float* terms;
    const u32* step;
    u32 steps_per_epoch;
    float* losses;
    MatrixOut gradient;
};

} // namespace mirrored

namespace {

// Calls `visit(column)` for each of this lane's units of a row.
template <typename Visit>
DEVICE void for_each_lane_unit(u32 stride, Visit visit) {
    for (u32 column = 8 * lane_index(); column < stride; column += 8 * WARP) visit(column);
}

DEVICE float warp_dot(const float* left, const float* right, u32 stride) {
    float sum = 0.0f;
    for_each_lane_unit(
        stride, [&](u32 column) { sum += dot(load8(left + column), load8(right + column)); });
    return warp_sum(sum);
}

DEVICE void make_units(const LinkLossArgs& args) {
    const u32 stride = args.units.stride;
    for (u32 slot = warp_in_grid(); slot < args.counts[LINK_SLOTS]; slot += warps_in_grid()) {
        const float* embedding = row_of<float>(args.embeddings, args.places[slot]);
        const float squared = warp_dot(embedding, embedding, stride);
        const float factor = squared < args.least_squared_length ? 0.0f : __frcp_rn(sqrtf(squared));
        for_each_lane_unit(stride, [&](u32 column) {
            Float8 x = load8(embedding + column);
            scale(x, factor);
            store8(row_of<float>(args.units, slot) + column, x);
        });
        if (lane_index() == 0) args.factors[slot] = factor;
    }
}

DEVICE Window<float> scratch_window(const MatrixOut& matrix, RowRange rows, u32 first_column) {
    const MatrixIn input{matrix.values, matrix.stride, matrix.width};
    return window<float>(input, rows.first, rows.end, first_column);
}

DEVICE RowRange links_of_group(const LinkLossArgs& args, u32 group) {
    return {group * GROUP_LINKS, min((group + 1) * GROUP_LINKS, args.counts[OWN_LINKS])};
}

DEVICE RowRange negatives_of_group(const LinkLossArgs& args, u32 group) {
    const u32 first = 2 * args.counts[OWN_LINKS] + group * args.negatives;
    return {first, first + args.negatives};
}

template <typename Tile>
DEVICE void store_link_tile(const Tile& tile, const MatrixOut& to, RowRange rows, u32 column) {
    multiply<false>(tile);
    finish_tile<Tile, 4>(
        rows, column, to.stride, [](u32, u32) { return 0; },
        [&](u32 row, u32 first, int, const Float8& x) {
            store8(row_of<float>(to, row) + first, x);
        });
}

DEVICE void score_negatives(const LinkLossArgs& args) {
    using Tile = Tile<float, SMALL_TILE, Depth::Across, Depth::Across>;
    const u32 links = args.counts[OWN_LINKS];
    const u32 across = div_ceil(args.negatives, SMALL_TILE);
    for (u32 tile = blockIdx.x; tile < div_ceil(links, SMALL_TILE) * across; tile += gridDim.x) {
        const RowRange rows{tile / across * SMALL_TILE, links};
        const u32 column = tile % across * SMALL_TILE;
        RowRange negatives = negatives_of_group(args, rows.first / GROUP_LINKS);
        negatives.first += column;
        store_link_tile(
            Tile{scratch_window(args.units, rows, 0), scratch_window(args.units, negatives, 0)},
            args.scores, rows, column);
    }
}

DEVICE void link_softmax(const LinkLossArgs& args) {
    const u32 links = args.counts[OWN_LINKS];
    const float sharpness = __frcp_rn(args.temperature);
    const float share = __frcp_rn(float(args.counts[SHARED_LINKS]));
    for (u32 link = warp_in_grid(); link < links; link += warps_in_grid()) {
        const float of_target =
            warp_dot(row_of<float>(args.units, link), row_of<float>(args.units, links + link),
                     args.units.stride);
        float* cosines = row_of<float>(args.scores, link);
        float largest = of_target;
        for (u32 j = lane_index(); j < args.negatives; j += WARP)
            largest = fmaxf(largest, cosines[j]);
        largest = warp_max(largest);
        const auto power = [&](float cosine) { return expf(sharpness * (cosine - largest)); };
        float of_negatives = 0.0f;
        for (u32 j = lane_index(); j < args.negatives; j += WARP) of_negatives += power(cosines[j]);
        of_negatives = warp_sum(of_negatives);
        const float sum = of_negatives + power(of_target);
        const float factor = share * sharpness * __frcp_rn(sum);
        for (u32 j = lane_index(); j < args.negatives; j += WARP)
            cosines[j] = power(cosines[j]) * factor;
        if (lane_index() == 0) {
            args.of_targets[link] = -of_negatives * factor;
            args.terms[link] = share * (logf(sum) + sharpness * (largest - of_target));
        }
    }
}

DEVICE void multiply_link_gradients(const LinkLossArgs& args) {
    const u32 links = args.counts[OWN_LINKS];
    const u32 across = div_ceil(args.units.stride, SMALL_TILE);
    const u32 down = div_ceil(args.negatives, SMALL_TILE);
    // The negatives' tiles are the deeper ones, and so come first.
    const u32 of_negatives = link_groups(links) * down;
    const u32 tiles = (of_negatives + div_ceil(links, SMALL_TILE)) * across;
    for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const u32 strip = tile / across;
        const u32 column = tile % across * SMALL_TILE;
        if (strip < of_negatives) {
            const RowRange sources = links_of_group(args, strip / down);
            const u32 first_negative = strip % down * SMALL_TILE;
            RowRange rows = negatives_of_group(args, strip / down);
            rows.first += first_negative;
            const Tile<float, SMALL_TILE, Depth::Down, Depth::Down> product{
                scratch_window(args.scores, sources, first_negative),
                scratch_window(args.units, sources, column)};
            store_link_tile(product, args.of_units, rows, column);
        } else {
            const RowRange rows{(strip - of_negatives) * SMALL_TILE, links};
            const RowRange negatives = negatives_of_group(args, rows.first / GROUP_LINKS);
            const Tile<float, SMALL_TILE, Depth::Across, Depth::Down> product{
                scratch_window(args.scores, rows, 0),
                scratch_window(args.units, negatives, column)};
            store_link_tile(product, args.of_units, rows, column);
        }
    }
}

template <typename T>
DEVICE void finish_link_gradients(const LinkLossArgs& args) {
    const u32 links = args.counts[OWN_LINKS];
    if (blockIdx.x == 0) {
        float* loss = args.losses + *args.step % args.steps_per_epoch;
        write_block_sum<LINK_THREADS>(links, loss, [&](u32 link) { return args.terms[link]; });
    }
    const u32 stride = args.units.stride;
    for (u32 slot = warp_in_grid(); slot < args.counts[LINK_SLOTS]; slot += warps_in_grid()) {
        const bool is_source = slot < links;
        const bool is_end = slot < 2 * links;
        const auto of_unit = [&](u32 column) {
            Float8 x{};
            if (is_source || !is_end) x = load8(row_of<float>(args.of_units, slot) + column);
            if (is_end) {
                const u32 other = is_source ? slot + links : slot - links;
                add_scaled(x, args.of_targets[min(slot, other)],
                           load8(row_of<float>(args.units, other) + column));
            }
            return x;
        };
        const float* unit = row_of<float>(args.units, slot);
        float along = 0.0f;
        for_each_lane_unit(
            stride, [&](u32 column) { along += dot(of_unit(column), load8(unit + column)); });
        along = warp_sum(along);
        for_each_lane_unit(stride, [&](u32 column) {
            Float8 x = of_unit(column);
            add_scaled(x, -along, load8(unit + column));
            scale(x, args.factors[slot]);
            store8(row_of<T>(args.gradient, slot) + column, x);
        });
    }
}

} // namespace

KERNEL(link_loss_units, LinkLossArgs, LINK_THREADS, 4, make_units)
KERNEL_WITH_SHARED(link_loss_scores, LinkLossArgs, TILE_THREADS, 3, SMALL_TILE_BYTES,
                   score_negatives)
KERNEL(link_loss_softmax, LinkLossArgs, LINK_THREADS, 4, link_softmax)
KERNEL_WITH_SHARED(link_loss_products, LinkLossArgs, TILE_THREADS, 3, SMALL_TILE_BYTES,
                   multiply_link_gradients)
TYPED_KERNEL(link_loss_finish, LinkLossArgs, LINK_THREADS, 4, finish_link_gradients<T>)
