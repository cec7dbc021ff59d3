// Dividing a batch among the blocks. Each block works out its own share from the lengths, which spares a launch.
//
// A *unit* is as many rows of a request as one team of blocks takes, with all their keys. The units lie end to end on
// a line, measured in spans of keys, and each team takes an equal slice of it.
#pragma once

#include "portable/lora/scan.h"
#include "portable/mla/problem.h"

/// What starting a unit costs, in spans.
constexpr int kSetupSpans = 2;
/// As many as the Hopper kernel has shared memory left for.
constexpr int kListedItems = 14;

struct Request {
  int table, q_start, q_len, kv_len;

  /// Whatever the index tensors hold, the result stays within the tensors. Past the last request it is empty.
  WARPWAVE_DEVICE Request(const Params& p, int index) {
    const bool exists = index < p.requests;
    index = smaller(index, p.requests - 1);
    table = q_start = index, q_len = 1;
    kv_len = read_clamped(p.kv_lens, index, 0, 0x7fffff00);
    if (p.q_indptr.data) {
      q_start = read_clamped(p.q_indptr, index, 0, p.tokens);
      q_len = read_clamped(p.q_indptr, index + 1, q_start, p.tokens) - q_start;
    }
    int pages = p.table_width;
    if (p.page_indptr.data) pages -= table = read_clamped(p.page_indptr, index, 0, p.table_width);
    kv_len = smaller<int64>(kv_len, int64(pages) * kPageSize);
    if (!exists) q_len = 0;
  }

  WARPWAVE_DEVICE int rows() const { return q_len * kHeads; }
  WARPWAVE_DEVICE int units(const Params& p) const { return ceil_div<uint32>(rows(), kTileRows * p.teammates); }
  WARPWAVE_DEVICE int spans() const { return larger<int>(ceil_div<uint32>(kv_len, kSpanKeys), 1); }
};

struct Line {
  int64 slice_length;
  int unit_length;  // 0 where each unit is as long as it costs.

  /// Slices of equal cost cut nearly every unit, and a cut costs a partial result. Where the lengths are alike, it is
  /// quicker to give each unit the room of the longest, so that slices end where units do. A whole wave calls this.
  WARPWAVE_DEVICE explicit Line(const Params& p) {
    struct Totals {
      int64 cost;
      uint32 units, longest;
    } totals = {};
#pragma unroll 2
    for (int first = 0; first < p.requests; first += kWaveSize) {
      const Request request(p, first + thread_index() % kWaveSize);
      const int units = request.units(p);
      totals.cost += int64(units) * (request.spans() + kSetupSpans);
      totals.units += units;
      if (units > 0) totals.longest = larger<uint32>(totals.longest, request.spans());
    }
    totals = team_reduce<kWaveSize>(totals, [](const Totals& a, const Totals& b) {
      return Totals{a.cost + b.cost, a.units + b.units, larger(a.longest, b.longest)};
    });

    const uint32 units = larger(totals.units, 1u), longest = larger(totals.longest, 1u), slices = p.slices;
    const uint32 cut_cost = 1 + p.part_rows / 32, most_parts = p.part_rows ? longest / (cut_cost + 1) : 1;
    const uint32 parts = larger(smaller(slices / units, most_parts), 1u), part_length = ceil_div(longest, parts);
    const int64 rounds = ceil_div(units, slices), even_length = larger<int64>(ceil_div<uint64>(totals.cost, slices), 2);
    const int64 aligned_time = rounds * (part_length + kSetupSpans) + (parts > 1 ? cut_cost : 0);
    const bool aligns = aligned_time <= even_length + (p.part_rows ? kSetupSpans + 2 * cut_cost : longest / 2);
    slice_length = aligns ? rounds * part_length : even_length;
    unit_length = aligns ? parts * part_length : 0;
  }
};

/// The block's items from number `skipped` on, as many as `items` holds. Returns how many the block has in all, and
/// records its parts. A whole wave calls this.
WARPWAVE_DEVICE int list_items(const Params& p, int skipped, Item (&items)[kListedItems]) {
  const Line line(p);
  const int slice = uint32(block_index()) / p.teammates, own_row = uint32(block_index()) % p.teammates * kTileRows;
  const int64 begin = slice * line.slice_length, end = begin + line.slice_length;
  int64 passed = 0;
  int listed = 0, used_slots = 0;
  for (int first = 0; first < p.requests && passed < end; first += kWaveSize) {
    const Request request(p, first + thread_index() % kWaveSize);
    const int spans = request.spans(), unit_rows = kTileRows * p.teammates;
    const int length = line.unit_length ? line.unit_length : spans + kSetupSpans;
    const auto lengths = scan_wave(int64(request.units(p)) * length);
    // Where the first and last span of the request's first unit lie. An uncut unit goes where its middle is.
    int64 head = passed + lengths.before + (line.unit_length ? 0 : kSetupSpans), tail = head + spans - 1;
    if (!p.part_rows) head = tail = head + spans / 2;
    passed += lengths.total;

    const int own_units = ceil_div<uint32>(larger(request.rows() - own_row, 0), unit_rows);
    const auto units_before = [&](int64 distance) {
      return distance <= 0        ? 0
             : distance <= length ? smaller(own_units, 1)
                                  : int(smaller<uint64>(ceil_div<uint64>(distance, length), own_units));
    };
    const int first_unit = units_before(begin - tail), end_unit = units_before(end - head);
    const auto counts = scan_wave(end_unit - first_unit);
    for (int unit = first_unit; unit < end_unit; ++unit) {
      const int64 from = head + int64(unit) * length, to = tail + int64(unit) * length;
      const int first_row = unit * unit_rows + own_row, rows = smaller(request.rows() - first_row, kTileRows);
      Item item = {
          request.table, request.q_start, first_row, rows, 0, request.kv_len, request.kv_len - request.q_len, -1};
      if (from < begin || to >= end) {
        const int first_slice = uint64(from) / line.slice_length, last_slice = uint64(to) / line.slice_length;
        item.first_key = larger<int64>(begin - from, 0) * kSpanKeys;
        item.end_key = smaller<int64>((end - from) * kSpanKeys, request.kv_len);
        item.slot = 2 * block_index() + (slice == first_slice);
        p.parts[item.slot] = {request.q_start, first_row, rows, slice - first_slice, last_slice - first_slice + 1};
        used_slots |= 1 << item.slot % 2;
      }
      const uint32 place = listed + counts.before + unit - first_unit - skipped;
      if (place < kListedItems) items[place] = item;
    }
    listed += counts.total;
  }
  used_slots = team_reduce<kWaveSize>(used_slots, [](int a, int b) { return a | b; });
  const int lane = thread_index() % kWaveSize;
  if (p.part_rows && lane < 2 && !(used_slots >> lane & 1)) p.parts[2 * block_index() + lane].count = 0;
  return listed;
}
