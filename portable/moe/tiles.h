// What moe_group.cu tells the matrix products.
#pragma once

/// All the rows of one expert. Each of its tiles has a copy.
struct alignas(16) ExpertRows {
  int expert, first_row, rows, first_tile;
};
