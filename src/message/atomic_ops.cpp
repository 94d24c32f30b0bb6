#include "message/atomic_ops.h"

#include <array>
#include <bit>
#include <complex>
#include <cstdint>
#include <cstring>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace spindrift::message {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// In the order of AtomicType.
using ElementTypes =
    std::tuple<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
               std::int64_t, std::uint64_t, float, double, std::complex<float>, std::complex<double>,
               long double, std::complex<long double>, Int128, Uint128>;

template <typename T>
constexpr bool kIsComplex = requires { typename T::value_type; };
template <typename T>
constexpr bool kIsInteger = !kIsComplex<T> && !std::is_floating_point_v<T>;

// Integers are added and multiplied as unsigned, so that overflow wraps.
template <typename T>
using Wrapping =
    std::conditional_t<kIsInteger<T>, std::conditional_t<sizeof(T) <= 8, std::uint64_t, Uint128>, T>;

template <typename T>
std::optional<T> value_if(bool condition, const T& value) {
  return condition ? std::optional<T>(value) : std::nullopt;
}

template <typename T>
std::optional<T> combine_bits(AtomicOp op, T old, T operand, T compare) {
  switch (op) {
    case AtomicOp::kBitOr:
      return static_cast<T>(old | operand);
    case AtomicOp::kBitAnd:
      return static_cast<T>(old & operand);
    case AtomicOp::kBitXor:
      return static_cast<T>(old ^ operand);
    default:
      return static_cast<T>((operand & compare) | (old & ~compare));
  }
}

template <typename T>
std::optional<T> combine_ordered(AtomicOp op, T old, T operand, T compare) {
  switch (op) {
    case AtomicOp::kMin:
      return value_if(operand < old, operand);
    case AtomicOp::kMax:
      return value_if(operand > old, operand);
    case AtomicOp::kSwapIfLessOrEqual:
      return value_if(compare <= old, operand);
    case AtomicOp::kSwapIfLess:
      return value_if(compare < old, operand);
    case AtomicOp::kSwapIfGreaterOrEqual:
      return value_if(compare >= old, operand);
    case AtomicOp::kSwapIfGreater:
      return value_if(compare > old, operand);
    default:
      if constexpr (kIsInteger<T>) return combine_bits(op, old, operand, compare);
      return std::nullopt;
  }
}

// The element's new value; none when it stays as it is.
template <typename T>
std::optional<T> combine(AtomicOp op, T old, T operand, T compare) {
  const auto truth = [](bool value) { return value ? T(1) : T(0); };
  switch (op) {
    case AtomicOp::kSum:
      return static_cast<T>(static_cast<Wrapping<T>>(old) + static_cast<Wrapping<T>>(operand));
    case AtomicOp::kProduct:
      return static_cast<T>(static_cast<Wrapping<T>>(old) * static_cast<Wrapping<T>>(operand));
    case AtomicOp::kLogicalOr:
      return truth(old != T(0) || operand != T(0));
    case AtomicOp::kLogicalAnd:
      return truth(old != T(0) && operand != T(0));
    case AtomicOp::kLogicalXor:
      return truth((old != T(0)) != (operand != T(0)));
    case AtomicOp::kRead:
      return std::nullopt;
    case AtomicOp::kWrite:
      return operand;
    case AtomicOp::kSwapIfEqual:
      return value_if(compare == old, operand);
    case AtomicOp::kSwapIfNotEqual:
      return value_if(compare != old, operand);
    default:
      if constexpr (!kIsComplex<T>) return combine_ordered(op, old, operand, compare);
      return std::nullopt;
  }
}

template <typename T>
T element_at(const std::byte* array, std::size_t offset) {
  T value{};
  if (array != nullptr) std::memcpy(&value, array + offset, sizeof(T));
  return value;
}

#if defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)
constexpr std::size_t kMaxWordBytes = 16;
#else
constexpr std::size_t kMaxWordBytes = 8;
#endif

template <typename Word>
Word load_word(const Word* word) {
  if constexpr (sizeof(Word) <= sizeof(std::uint64_t)) {
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
  } else {
    // The builtin would need libatomic, which may write to memory that is only readable. Older processors
    // split a vector load, so it is repeated until two agree.
    using Vector [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;
    for (std::optional<Word> earlier;;) {
      const Vector loaded = *reinterpret_cast<const volatile Vector*>(word);
      const Word value = Word{loaded[1]} << 64 | loaded[0];
      if (std::exchange(earlier, value) == value) return value;
      __atomic_thread_fence(__ATOMIC_ACQUIRE);
    }
  }
}

// Replaces the element by change(element) in one indivisible step, and returns what it was.
template <typename T, typename Change>
T exchange_atomically(std::byte* element, const Change& change) {
  using Words = std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Uint128>;
  using Word = std::tuple_element_t<std::countr_zero(sizeof(T)), Words>;
  auto* word = reinterpret_cast<Word*>(element);
  for (;;) {
    const Word seen = load_word(word);
    const std::optional<T> changed = change(std::bit_cast<T>(seen));
    if (!changed || __sync_bool_compare_and_swap(word, seen, std::bit_cast<Word>(*changed))) {
      return std::bit_cast<T>(seen);
    }
  }
}

template <typename T, typename Change>
T exchange_element(std::byte* element, const Change& change) {
  if constexpr (sizeof(T) <= kMaxWordBytes) {
    if (reinterpret_cast<std::uintptr_t>(element) % sizeof(T) == 0)
      return exchange_atomically<T>(element, change);
  }
  const T old = element_at<T>(element, 0);
  if (const std::optional<T> changed = change(old)) std::memcpy(element, &*changed, sizeof(T));
  return old;
}

template <typename T>
void apply_to(AtomicOp op, ByteSpan target, const std::byte* operands, const std::byte* compares,
              std::byte* old_values) {
  for (std::size_t offset = 0; offset < target.size(); offset += sizeof(T)) {
    const T operand = element_at<T>(operands, offset);
    const T compare = element_at<T>(compares, offset);
    const T old =
        exchange_element<T>(&target[offset], [&](T value) { return combine(op, value, operand, compare); });
    if (old_values != nullptr) std::memcpy(old_values + offset, &old, sizeof(T));
  }
}

struct ElementKind {
  std::size_t bytes;
  bool integer;
  bool complex;
  void (*apply)(AtomicOp, ByteSpan, const std::byte*, const std::byte*, std::byte*);
};

template <typename... T>
constexpr auto kinds_of(std::type_identity<std::tuple<T...>> /*types*/) {
  return std::array{ElementKind{sizeof(T), kIsInteger<T>, kIsComplex<T>, apply_to<T>}...};
}

constexpr auto kElementKinds = kinds_of(std::type_identity<ElementTypes>());
static_assert(kElementKinds.size() == static_cast<std::size_t>(AtomicType::kUint128) + 1);

}  // namespace

bool atomic_valid(AtomicType type, AtomicOp op) {
  if (type > AtomicType::kUint128) return false;
  const ElementKind& kind = kElementKinds[static_cast<std::size_t>(type)];
  switch (op) {
    case AtomicOp::kBitOr:
    case AtomicOp::kBitAnd:
    case AtomicOp::kBitXor:
    case AtomicOp::kMaskedSwap:
      return kind.integer;
    case AtomicOp::kMin:
    case AtomicOp::kMax:
    case AtomicOp::kSwapIfLessOrEqual:
    case AtomicOp::kSwapIfLess:
    case AtomicOp::kSwapIfGreaterOrEqual:
    case AtomicOp::kSwapIfGreater:
      return !kind.complex;
    default:
      return op <= AtomicOp::kMaskedSwap;
  }
}

std::size_t size_of(AtomicType type) { return kElementKinds[static_cast<std::size_t>(type)].bytes; }

void apply_atomic(AtomicType type, AtomicOp op, ByteSpan target, const std::byte* operands,
                  const std::byte* compares, std::byte* old_values) {
  kElementKinds[static_cast<std::size_t>(type)].apply(op, target, operands, compares, old_values);
}

}  // namespace spindrift::message
