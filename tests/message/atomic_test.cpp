#include <complex>
#include <cstring>
#include <limits>
#include <thread>

#include "message/atomic_ops.h"
#include "message/node.h"

namespace spindrift::test {
namespace {

using message::AtomicOp;
using message::AtomicType;
using Atomic = ThreeNodes;

constexpr int kAtomicTypes = static_cast<int>(AtomicType::kUint128) + 1;
constexpr int kAtomicOps = static_cast<int>(AtomicOp::kMaskedSwap) + 1;

template <typename T>
Bytes bytes_of(const std::vector<T>& values) {
  const ByteView bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

template <typename T>
T value_at(ByteView bytes, std::size_t index = 0) {
  return ByteReader(bytes.subspan(index * sizeof(T))).read<T>();
}

// Puts small whole numbers into elements of one type, and compares them by value, since a long double has
// padding.
struct Codec {
  AtomicType type;
  void (*store)(std::byte* element, int value);
  bool (*equals)(ByteView bytes, std::size_t index, int value);
};

template <typename T, typename Scalar = T>
Codec codec(AtomicType type) {
  return {type,
          [](std::byte* element, int value) {
            const T converted(static_cast<Scalar>(value));
            std::memcpy(element, &converted, sizeof(T));
          },
          [](ByteView bytes, std::size_t index, int value) {
            return value_at<T>(bytes, index) == T(static_cast<Scalar>(value));
          }};
}

Bytes encoded(const Codec& codec, const std::array<int, 4>& values) {
  const std::size_t element_bytes = message::size_of(codec.type);
  Bytes bytes(values.size() * element_bytes);
  for (std::size_t index = 0; index < values.size(); ++index)
    codec.store(&bytes[index * element_bytes], values[index]);
  return bytes;
}

TEST_F(Atomic, EveryValidPairGivesItsResultAlignedOrNot) {
  const std::array<Codec, kAtomicTypes> codecs = {
      codec<std::int8_t>(AtomicType::kInt8),
      codec<std::uint8_t>(AtomicType::kUint8),
      codec<std::int16_t>(AtomicType::kInt16),
      codec<std::uint16_t>(AtomicType::kUint16),
      codec<std::int32_t>(AtomicType::kInt32),
      codec<std::uint32_t>(AtomicType::kUint32),
      codec<std::int64_t>(AtomicType::kInt64),
      codec<std::uint64_t>(AtomicType::kUint64),
      codec<float>(AtomicType::kFloat),
      codec<double>(AtomicType::kDouble),
      codec<std::complex<float>, float>(AtomicType::kFloatComplex),
      codec<std::complex<double>, double>(AtomicType::kDoubleComplex),
      codec<long double>(AtomicType::kLongDouble),
      codec<std::complex<long double>, long double>(AtomicType::kLongDoubleComplex),
      codec<__int128_t>(AtomicType::kInt128),
      codec<__uint128_t>(AtomicType::kUint128)};
  constexpr std::array kOld = {6, 6, 6, 0};
  constexpr std::array kOperands = {3, 12, 0, 5};
  constexpr std::array kCompares = {5, 6, 7, 0};
  constexpr std::array<std::array<int, 4>, kAtomicOps> kNew = {{
      {3, 6, 0, 0},    // min
      {6, 12, 6, 5},   // max
      {9, 18, 6, 5},   // sum
      {18, 72, 0, 0},  // product
      {1, 1, 1, 1},    // logical or
      {1, 1, 0, 0},    // logical and
      {7, 14, 6, 5},   // bit or
      {2, 4, 0, 0},    // bit and
      {0, 0, 1, 1},    // logical xor
      {5, 10, 6, 5},   // bit xor
      {6, 6, 6, 0},    // read
      {3, 12, 0, 5},   // write
      {6, 12, 6, 5},   // swap if equal
      {3, 6, 0, 0},    // swap if not equal
      {3, 12, 6, 5},   // swap if less or equal
      {3, 6, 6, 0},    // swap if less
      {6, 12, 0, 5},   // swap if greater or equal
      {6, 6, 0, 0},    // swap if greater
      {3, 4, 0, 0},    // masked swap
  }};
  // The second region's pieces end in mid-element.
  const std::array regions = {&bob.expose(open_region(0), 200), &bob.expose(open_region(1), 131, 8)};
  int valid_pairs = 0;
  for (const Codec& codec : codecs) {
    for (int number = 0; number < kAtomicOps; ++number) {
      const auto op = static_cast<AtomicOp>(number);
      if (!message::atomic_valid(codec.type, op)) continue;
      ++valid_pairs;
      for (const std::uint64_t key : {0, 1}) {
        SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(codec.type) << ", op " << number);
        const Bytes old = encoded(codec, kOld);
        const ByteSpan target = ByteSpan(*regions[key]).subspan(key);
        std::ranges::copy(old, target.begin());
        const std::size_t quarter = old.size() / 4;
        const Posted& posted =
            alice.atomic(bob, {{key, key, quarter}, {key, key + quarter, 3 * quarter}}, codec.type, op, true,
                         encoded(codec, kOperands), encoded(codec, kCompares));
        network.settle();
        ASSERT_EQ(posted.status(), Status::kOk);
        for (std::size_t index = 0; index < kOld.size(); ++index) {
          ASSERT_TRUE(codec.equals(posted.memory, index, kOld[index]) &&
                      codec.equals(target, index, kNew[number][index]))
              << "element " << index << ", region " << key;
        }
      }
    }
  }
  EXPECT_EQ(valid_pairs, 10 * 19 + 3 * 15 + 3 * 9);  // integers, reals, complex numbers
  EXPECT_FALSE(message::atomic_valid(static_cast<AtomicType>(kAtomicTypes), AtomicOp::kSum));
  EXPECT_FALSE(message::atomic_valid(AtomicType::kInt8, static_cast<AtomicOp>(kAtomicOps)));
}

template <typename T>
T applied(AtomicType type, AtomicOp op, T target, const T& operand) {
  message::apply_atomic(type, op, std::as_writable_bytes(std::span(&target, 1)),
                        reinterpret_cast<const std::byte*>(&operand), nullptr, nullptr);
  return target;
}

TEST(AtomicOps, RespectSignsOverflowAndComplexArithmetic) {
  EXPECT_EQ(applied<std::int32_t>(AtomicType::kInt32, AtomicOp::kMin, 1, -1), -1);
  EXPECT_EQ(applied<std::uint32_t>(AtomicType::kUint32, AtomicOp::kMin, 1, UINT32_MAX), 1U);
  EXPECT_EQ(applied<std::int64_t>(AtomicType::kInt64, AtomicOp::kSum, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(applied<std::uint16_t>(AtomicType::kUint16, AtomicOp::kProduct, 65535, 65535), 1);
  EXPECT_TRUE(applied<__int128_t>(AtomicType::kInt128, AtomicOp::kSum, UINT64_MAX, 1) == __int128_t{1} << 64);
  EXPECT_TRUE(applied<std::complex<float>>(AtomicType::kFloatComplex, AtomicOp::kProduct, {1, 2}, {3, 4}) ==
              std::complex<float>(-5, 10));
  EXPECT_EQ(applied(AtomicType::kDouble, AtomicOp::kMax, 1.5, std::numeric_limits<double>::quiet_NaN()), 1.5);
}

template <typename T>
bool survives_a_race(AtomicType type) {
  constexpr int kRounds = 300'000;
  const T one(1);
  alignas(sizeof(T)) T counter(0);
  const auto count = [&] {
    for (int round = 0; round < kRounds; ++round) {
      message::apply_atomic(type, AtomicOp::kSum, std::as_writable_bytes(std::span(&counter, 1)),
                            reinterpret_cast<const std::byte*>(&one), nullptr, nullptr);
    }
  };
  std::thread other(count);
  count();
  other.join();
  return counter == T(kRounds) + T(kRounds);
}

TEST(AtomicOps, LoseNoUpdateToAnotherThread) {
  EXPECT_TRUE(survives_a_race<std::uint64_t>(AtomicType::kUint64));
  EXPECT_TRUE(survives_a_race<float>(AtomicType::kFloat));
  EXPECT_TRUE(survives_a_race<std::complex<double>>(AtomicType::kDoubleComplex));
}

TEST_F(Atomic, ExecutesOnceEachAndInPostingOrder) {
  constexpr std::uint32_t kElements = message::kMaxAtomicBytes / sizeof(std::uint32_t);
  constexpr std::uint32_t kRounds = 300;
  Bytes& region = bob.expose(open_region(1), message::kMaxAtomicBytes);
  std::ranges::fill(region, std::byte{0});
  const auto all = [](std::uint32_t value) { return bytes_of(std::vector<std::uint32_t>(kElements, value)); };
  const std::vector<message::RemoteRange> ranges = {{1, 0, region.size()}};
  std::vector<const Posted*> swaps;
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    alice.atomic(bob, ranges, AtomicType::kUint32, AtomicOp::kSum, false, all(1));
    swaps.push_back(&alice.atomic(bob, ranges, AtomicType::kUint32, AtomicOp::kSwapIfEqual, true,
                                  all(2 * round + 2), all(2 * round + 1)));
  }
  network.settle();
  for (std::uint32_t round = 0; round < kRounds; ++round)
    ASSERT_TRUE(swaps[round]->memory == all(2 * round + 1));
  EXPECT_TRUE(region == all(2 * kRounds));
  EXPECT_EQ(swaps[0]->completion().operation, Operation::kFetchingAtomic);
  EXPECT_EQ(bob.remote_completions.at(0).operation, Operation::kRemoteAtomic);
  EXPECT_EQ(bob.remote_completions.at(1).operation, Operation::kRemoteFetchingAtomic);
  EXPECT_EQ(bob.counter("remote_atomics"), 2 * kRounds);
  EXPECT_FALSE(alice.messenger.owes_data());
}

}  // namespace
}  // namespace spindrift::test
