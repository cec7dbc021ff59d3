// The warm path: the recipes of one op, looked up by the signature of a call.
//
// A signature holds all that validation and the back ends look at: devices, dtypes, shapes,
// strides, alignments, scalars, and how the written tensors lie against the others. So a call whose
// signature is known is valid, and needs no Python.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "recipe.h"

namespace warpwave {

class RecipeTable {
 public:
  /// Bit i of `written` marks a tensor that the op writes. Bit i of `live` marks an integer, such
  /// as a seed, that is valid whatever its value and is handed straight to the kernel.
  RecipeTable(uint64_t written, uint64_t live) : written_(written), live_(live) {}

  std::shared_ptr<const Recipe> find(const TVMFFIAny* args, int count) {
    thread_local std::string key;
    if (!sign(args, count, key)) return nullptr;
    std::lock_guard lock(mutex_);
    const auto found = recipes_.find(key);
    return found == recipes_.end() ? nullptr : found->second;
  }

  void remember(const TVMFFIAny* args, int count, std::string_view encoded) {
    std::string key;
    if (!sign(args, count, key)) return;
    auto recipe = std::make_shared<const Recipe>(encoded);
    std::lock_guard lock(mutex_);
    // A server sees token counts without end; what is still in use comes back at once.
    if (recipes_.size() >= kMaxRecipes) recipes_.clear();
    recipes_[key] = std::move(recipe);
  }

 private:
  static constexpr size_t kMaxRecipes = 16384;
  static constexpr int kMaxArguments = 64;
  static constexpr intptr_t kAlignment = 16;

  /// The bytes that a tensor spans; empty for other arguments.
  struct Span {
    intptr_t first, begin, end;
  };

  template <typename T>
  static void append(std::string& key, const T* values, size_t count) {
    key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
  }

  static Span sign_tensor(const DLTensor& tensor, std::string& key) {
    const intptr_t first = reinterpret_cast<intptr_t>(first_element(tensor));
    const int32_t head[] = {tensor.device.device_type, tensor.device.device_id,
                            tensor.dtype.code << 24 | tensor.dtype.bits << 16 | tensor.dtype.lanes, tensor.ndim,
                            static_cast<int32_t>(first % kAlignment)};
    append(key, head, std::size(head));
    append(key, tensor.shape, tensor.ndim);
    append(key, tensor.strides, tensor.ndim);
    const int64_t element_bytes = (tensor.dtype.bits + 7) / 8;
    Span span = {first, first, first + element_bytes};
    for (int dim = 0; dim < tensor.ndim; ++dim) {
      if (tensor.shape[dim] == 0) return {};
      const int64_t reach = (tensor.shape[dim] - 1) * tensor.strides[dim] * element_bytes;
      (reach < 0 ? span.begin : span.end) += reach;
    }
    return span;
  }

  /// Writes the signature to `key`. False if an argument is of a kind that has none.
  bool sign(const TVMFFIAny* args, int count, std::string& key) const {
    if (count > kMaxArguments) return false;
    key.clear();
    Span spans[kMaxArguments];
    for (int i = 0; i < count; ++i) {
      const TVMFFIAny& arg = args[i];
      spans[i] = {};
      key.push_back(static_cast<char>(arg.type_index));
      if (const DLTensor* tensor = as_tensor(arg)) {
        if (tensor->ndim > 0 && !tensor->strides) return false;
        spans[i] = sign_tensor(*tensor, key);
        // A fake tensor, or one whose storage has been freed, has a shape but no memory.
        if (!tensor->data && spans[i].begin != spans[i].end) return false;
      } else if (arg.type_index == kTVMFFIInt) {
        if (!(live_ >> i & 1)) append(key, &arg.v_int64, 1);
      } else if (arg.type_index == kTVMFFIBool || arg.type_index == kTVMFFIFloat) {
        append(key, &arg.v_int64, 1);
      } else if (const auto text = as_text(arg)) {
        const size_t size = text->size();
        append(key, &size, 1);
        key.append(*text);
      } else if (arg.type_index != kTVMFFINone) {
        return false;
      }
    }
    for (int i = 0; i < count; ++i) {
      if (!(written_ >> i & 1)) continue;
      for (int j = 0; j < count; ++j) {
        if (i == j || spans[i].begin >= spans[j].end || spans[j].begin >= spans[i].end) continue;
        const int64_t overlap[] = {i, j, spans[j].first - spans[i].first};
        append(key, overlap, std::size(overlap));
      }
    }
    return true;
  }

  const uint64_t written_, live_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Recipe>> recipes_;
};

}  // namespace warpwave
