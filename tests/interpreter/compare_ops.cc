// Vector comparisons, which write a bit for each lane.
#include <cmath>

#include "machine.h"

namespace {

template <typename A, typename B = A, typename Test>
void predicate(const std::string& name, Test test) {
  const auto execute = [=](Wave& wave, const Instruction& in) {
    const auto a = wave.read<A>(in.operands[1]);
    const auto b = wave.read<B>(in.operands[2]);
    u64 mask = 0;
    for (int lane = 0; lane < kLanes; ++lane) mask |= u64(test(a[lane], b[lane])) << lane;
    wave.set_uniform(in.operands[0], mask & wave.exec());
  };
  define("v_cmp_" + name, execute, kSdwa);
}

template <typename T>
void comparisons(const std::string& type) {
  constexpr int kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;
  const auto add = [&](const std::string& name, int outcomes) {
    predicate<T>(name + "_" + type, [=](T a, T b) {
      return (outcomes & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered)) != 0;
    });
  };
  const std::pair<std::string, int> relations[] = {
      {"lt", kLess},    {"eq", kEqual},           {"le", kLess | kEqual},
      {"gt", kGreater}, {"lg", kLess | kGreater}, {"ge", kGreater | kEqual}};
  for (const auto& [name, outcomes] : relations) add(name, outcomes), add("n" + name, ~outcomes);
  add("ne", ~kEqual);
  add("o", ~kUnordered);
  add("u", kUnordered);
}

/// The bit of v_cmp_class's mask that stands for a value.
int class_of(f32 x) {
  if (x != x) return std::bit_cast<u32>(x) >> 22 & 1;
  const int size = std::isinf(x) ? 3 : std::isnormal(x) ? 2 : x != 0;
  return std::signbit(x) ? 5 - size : 6 + size;
}

}  // namespace

OPCODES {
  comparisons<u16>("u16");
  comparisons<i16>("i16");
  comparisons<f16>("f16");
  comparisons<u32>("u32");
  comparisons<i32>("i32");
  comparisons<f32>("f32");
  comparisons<u64>("u64");
  comparisons<i64>("i64");
  comparisons<f64>("f64");
  predicate<f32, u32>("class_f32", [](f32 x, u32 classes) { return classes >> class_of(x) & 1; });
}
