// x W^T on Hopper. The weights are decoded in registers to wgmma's A operand, and the tokens are its B, so a part costs
// what its tokens need. A sum's order depends only on the part's depth.
//
// Warps: of the producers, one copies weights by TMA and scales by cp.async, and three take turns with units of x.
// Each consumer warpgroup takes one or two sets of 64 rows, and decodes while the tensor cores serve the others.
// Stages: a ring of kWeightStages steps of weights, and one of kTokenStages units of x.
//
// Constants: those of token_stage.h, kWeightStages, kTokenStages; kDense is also for out.
#pragma once

#include "kernels_cuda/linear/token_stage.h"
#include "kernels_cuda/primitives/ring.h"
#include "kernels_cuda/primitives/wgmma_widths.h"

constexpr int kGroupThreads = 128, kConsumers = kWarpgroups * kGroupThreads, kThreads = kConsumers + kGroupThreads;
constexpr int kTokenWarps = 3;
// With fewer, a warp could be two phases ahead of a stage's barrier.
static_assert(kTokenStages >= kTokenWarps);

constexpr int kFirstRegisters = 65536 / kThreads / 8 * 8, kProducerRegisters = kWarpgroups == 4 ? 64 : 72;
constexpr int kConsumerRegisters = (kFirstRegisters + (kFirstRegisters - kProducerRegisters) / kWarpgroups) / 8 * 8;

struct Shared {
  uint8 weights[kWeightStages][WeightStage::kBytes], tokens[kTokenStages][TokenStage::kBytes];
  uint64 weight_barriers[kWeightStages][2], token_barriers[kTokenStages][2];
  Part parts[kWeightStages];  // Beside a part's first step.
};
static_assert(sizeof(Shared) <= sizeof(Shared::weights) + sizeof(Shared::tokens) + 1024);

WARPWAVE_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared); }
WARPWAVE_DEVICE uint32 consumer_index() { return threadIdx.x - kGroupThreads; }

struct Rings {
  Ring<WeightStage, kWeightStages> weights = {shared().weights, shared().weight_barriers};
  Ring<TokenStage, kTokenStages> tokens = {shared().tokens, shared().token_barriers};
};

class Producer : Rings {
 public:
  /// `source` is as for `TokenCopier`.
  template <typename Source>
  WARPWAVE_DEVICE void copy(const TensorMap& weight_map, const Matmul& p, const Part& part, Source source) {
    if (warp_index() == kTokenWarps) {
#pragma unroll 1
      for (int done = 0; done < part.depth; done += kStepDepth)
        copy_step(weight_map, p, part, part.first_step + uint32(done) / kStepDepth);
      return;
    }
    const TokenCopier copier(p, part.tokens, source);
#pragma unroll 1
    for (int done = 0; done < part.depth; done += kDepthAtOnce, tokens.advance()) {
      if (turns_-- > 0) continue;
      turns_ = kTokenWarps - 1;
      tokens.wait_until_empty();
      copier.fill(tokens.tile(), part.first_step * kStepDepth + done);
      tokens.full().arrive();
    }
  }

 private:
  WARPWAVE_DEVICE void copy_step(const TensorMap& weight_map, const Matmul& p, const Part& part, int step) {
    weights.wait_until_empty();
    if (elect_one()) {
      if (step == part.first_step) shared().parts[weights.slot] = part;
      weights.tile().load_weights(weight_map, p, part, step, weights.full());
      weights.full().arrive();
    }
    weights.tile().load_groups(p, part, step);
    if constexpr (kHasGroups) weights.full().arrive_after_copies();
    weights.advance();
  }

  /// The units until this warp's next.
  int turns_ = warp_index();
};

/// A lane's sums of a part: for each set its quad's two rows, with two of every eight tokens.
struct LaneSums {
  float of_set[kSets][kTileTokens / 8][4];

  WARPWAVE_DEVICE static int first_column(const Part& part, int set) {
    return part.first_column + pair_of_quad(consumer_index() / 4, set) * kQuadColumns;
  }

  /// Calls `take(address, first, second)` for each of the lane's tokens, with the sums of the two rows. The address is
  /// `place`, which is of the part's first token, and `stride` further on for each.
  template <typename Element, typename Take>
  WARPWAVE_DEVICE void for_each_token(const Part& part, int set, Element* place, int64 stride, Take take) const {
    const int own = lane_index() % 4 * 2, count = part.tokens - own;
    place += own * stride;
#pragma unroll
    for (int n = 0; n < kTileTokens / 8; ++n, place += 8 * stride) {
      if (n % 2 == 0 && 8 * n >= count) break;
#pragma unroll
      for (int j = 0; j < 2; ++j)
        if (8 * n + j < count) take(place + j * stride, of_set[set][n][j], of_set[set][n][2 + j]);
    }
  }

  /// For sums over all of K.
  WARPWAVE_DEVICE void write(const Matmul& p, const Part& part) const {
    const int64 stride = kDense ? 1 : p.out.column_stride();
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      const int column = first_column(part, set);
      if (column >= p.out_width) continue;
      const Column own(p.epilogue, part.matrix, p.out_width, column);
      const Column next(p.epilogue, part.matrix, p.out_width, column + kQuadColumns - 1);
      const auto write_token = [&](T* to, float first, float second) {
        if constexpr (kGated) {
          *to = from_float<T>(own.result(first, second));
        } else {
          const float results[] = {own.result(first, first), next.result(second, second)};
          store_vector<kDense>(to, stride, 0, 2, make_vector<T, 2>([&](int i) { return results[i]; }));
        }
      };
      for_each_token(part, set, p.out.at(part.first_token) + column * stride, p.out.stride[0], write_token);
    }
  }
};

class Consumer : Rings {
 public:
  /// The part that the producer has begun.
  WARPWAVE_DEVICE Part next_part() const {
    weights.wait_until_full();
    return shared().parts[weights.slot];
  }

  /// Multiplies the next part, and calls `finish(sums)`.
  template <typename Finish>
  WARPWAVE_DEVICE void run_part(const Matmul& p, const Part& part, Finish finish) {
    WeightReader reader(p, part, consumer_index() / 4);
    LaneSums sums = {};
    const auto uniform = [](int value) { return __shfl_sync(~0u, value, 0); };
    multiply_at_width(sums, reader, uniform(part.tokens), uniform(part.first_step), uniform(part.depth));
    __syncwarp();
    finish(sums);
    __syncwarp();
  }

 private:
  template <int kWidth = ww::min(kTileTokens, 32)>
  WARPWAVE_DEVICE void multiply_at_width(LaneSums& sums, WeightReader& reader, int count, int step, int depth) {
    if constexpr (kWidth < kTileTokens) {
      // Narrow products wait for memory or for the decoding whatever their width, so they get fewer forms.
      if (count > kWidth) return multiply_at_width<kWidth + (kWidth < 64 ? 32 : 16)>(sums, reader, count, step, depth);
    }
    multiply<kWidth>(sums, reader, step, depth);
  }

  /// No product runs on from one turn of the loop to the next. ptxas would keep such operands' registers through the
  /// loops of all the other widths, and for want of them serialise the products.
  template <int kWidth>
  WARPWAVE_DEVICE void multiply(LaneSums& sums, WeightReader& reader, uint32 step, int depth) {
    const auto fence_sums = [&] {
#pragma unroll
      for (auto& set : sums.of_set) fence_registers(set);
    };
    const bool leads = in_register(lane_index() == 0);
    fence_sums();
#pragma unroll 1
    do {
      weights.wait_until_full();
#pragma unroll
      for (int unit = 0; unit < kStepDepth / kDepthAtOnce; ++unit) {
        if (unit > 0 && depth <= kDepthAtOnce) break;
        reader.load(weights.tile(), step, unit);
        start_products<kWidth>(sums, reader);
        wgmma_wait<0>();
        tokens.empty().arrive_if(leads);
        tokens.advance();
      }
      weights.empty().arrive_if(leads);
      weights.advance();
      ++step, depth -= kStepDepth;
    } while (depth > 0);
    fence_sums();
  }

  /// Those of the unit that `reader` holds.
  template <int kWidth>
  WARPWAVE_DEVICE void start_products(LaneSums& sums, WeightReader& reader) const {
    PanelOperands operands[2];
    const uint64 descriptor = matrix_descriptor(tokens.tile(), 0);
#pragma unroll
    for (int n = 0; n < 2 * kSets; ++n) {
      const int panel = n / kSets, set = n % kSets;
      if (n >= 2) wgmma_wait<1>();
      reader.decode(operands[n % 2], set, panel);
      if (n == 0) tokens.wait_until_full();
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        wgmma_add<T, kWidth>(sums.of_set[set], operands[n % 2][k],
                             descriptor + (panel * TokenStage::kPanelBytes + 32 * k) / 16);
      }
      wgmma_commit();
    }
  }
};

/// The whole kernel. `produce(producer)` and `consume(consumer)` must go through as many parts.
template <typename Produce, typename Consume>
WARPWAVE_DEVICE void run_pipeline(const TensorMap& weight_map, Produce produce, Consume consume) {
  if (threadIdx.x == 32 * kTokenWarps) prefetch_tensor_map(weight_map);
  // A thread for each stage of either ring, since this holds the first load up.
  if (threadIdx.x < kWeightStages + kTokenStages) {
    const uint32 barriers = shared_address(shared().weight_barriers) + 16 * threadIdx.x;
    MBarrier{barriers}.init(threadIdx.x < kWeightStages ? (kHasGroups ? 33 : 1) : 32);
    MBarrier{barriers + 8}.init(kConsumers / 32);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncthreads();
  wait_for_prior_kernel();

  if (warp_index() < 4) {
    release_registers<kProducerRegisters>();
    Producer producer;
    produce(producer);
    // A thread must not end before the arrivals that it has promised.
    cp_async_commit();
    cp_async_wait<0>();
  } else {
    claim_registers<kConsumerRegisters>();
    Consumer consumer;
    consume(consumer);
  }
}
