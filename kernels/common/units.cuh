// Deals a matrix out to threads in units of eight columns, row after row. A row takes as many lanes
// as it has units, so no width leaves a lane idle.
#pragma once

#include "warp.cuh"

// Calls `visit(row, column)` for each unit of this thread. Lanes may diverge.
template <typename Visit>
DEVICE void for_each_unit(u32 rows, u32 stride, Visit visit) {
    const u32 units = stride / 8;
    const u32 row_step = threads_in_grid() / units, unit_step = threads_in_grid() % units;
    for (u32 row = thread_in_grid() / units, unit = thread_in_grid() % units; row < rows;) {
        visit(row, unit * 8);
        row += row_step;
        unit += unit_step;
        if (unit >= units) {
            unit -= units;
            ++row;
        }
    }
}
