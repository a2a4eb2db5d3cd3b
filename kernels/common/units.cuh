// Deals a matrix out to threads in units of eight columns, row after row. A row takes as many lanes
// as it has units, so no width leaves a lane idle.
#pragma once

#include "warp.cuh"

// Calls `visit(row, slot)` for each slot of this thread, where every row has `slots`.
template <typename Visit>
DEVICE void for_each_slot(u32 rows, u32 slots, Visit visit) {
    const u32 row_step = threads_in_grid() / slots, slot_step = threads_in_grid() % slots;
    for (u32 row = thread_in_grid() / slots, slot = thread_in_grid() % slots; row < rows;) {
        visit(row, slot);
        row += row_step;
        slot += slot_step;
        if (slot >= slots) {
            slot -= slots;
            ++row;
        }
    }
}

// Calls `visit(row, column)` for each unit of this thread. Lanes may diverge.
template <typename Visit>
DEVICE void for_each_unit(u32 rows, u32 stride, Visit visit) {
    for_each_slot(rows, stride / 8, [&](u32 row, u32 unit) { visit(row, unit * 8); });
}
