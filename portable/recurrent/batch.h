// Reading a batch's requests. Whatever the index tensors hold, a request lies within the tokens and the pool.
#pragma once

#include "portable/primitives/views.h"

struct Batch {
  Indices slots;  ///< Transposed: a row for each token of a draft.
  Indices q_indptr, accepted, save_at, save_slots;
  View<uint8, 1> has_state;
  int tokens, requests, pool, drafts, null_slot;

  /// -1 for the null slot, and for any outside the pool.
  WARPWAVE_DEVICE int read_slot(const Indices& indices, int request) const {
    const int slot = read_clamped(indices, request, -1, pool);
    return slot < pool && slot != null_slot ? slot : -1;
  }

  WARPWAVE_DEVICE int slot(int request, int draft) const {
    Indices row = slots;
    row.data = static_cast<const int*>(slots.data) + (draft * slots.row_stride << slots.is_wide);
    return read_slot(row, request);
  }
};

struct Request {
  int start, length;
  int slot;        ///< -1 if the request is skipped.
  int last_draft;  ///< The token of the step before, after which it starts. 0 with no drafts.
  bool has_state, is_draft;
  int save_at, save_slot;  ///< `save_at` is 0 if there is nothing to save.
};

/// With `kOneToken`, the batch has no `q_indptr`, drafts or saved states. That halves a decoding kernel's instructions.
template <bool kOneToken = false>
WARPWAVE_DEVICE Request read_request(const Batch& batch, int index) {
  Request request = {index, 1, -1, 0, true, false, 0, -1};
  if constexpr (kOneToken) {
    request.slot = batch.read_slot(batch.slots, index);
    if (batch.has_state.data) request.has_state = *batch.has_state.at(index);
    return request;
  }
  // With no branch between these reads, they are in flight together.
  const bool has_bounds = batch.q_indptr.data;
  const Indices& bounds = has_bounds ? batch.q_indptr : batch.slots;
  const int start = read_clamped(bounds, index, 0, batch.tokens);
  const int end = read_clamped(bounds, index + has_bounds, start, batch.tokens);
  request.slot = batch.read_slot(batch.slots, index);
  request.start = has_bounds ? start : index, request.length = has_bounds ? end - start : 1;
  if (batch.has_state.data) request.has_state = *batch.has_state.at(index);
  if (batch.accepted.data) {
    const int accepted = read_clamped(batch.accepted, index, 0, batch.drafts);
    request.last_draft = ww::max(accepted - 1, 0), request.is_draft = accepted > 0 && request.length <= batch.drafts;
  }
  if (batch.save_at.data) {
    const int save_at = read_clamped(batch.save_at, index, 0, request.length + 1);
    request.save_slot = batch.read_slot(batch.save_slots, index);
    request.save_at = request.save_slot >= 0 && save_at <= request.length ? save_at : 0;
  }
  return request;
}
