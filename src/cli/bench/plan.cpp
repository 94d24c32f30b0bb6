#include "cli/bench/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "sim/input/text.h"

namespace spindrift::cli::bench {
namespace {

constexpr std::size_t kMostSizes = 200;

Words list_in(const sim::Value& value) {
  Words items;
  for (const std::string_view item : sim::split_at(value.text, ",")) {
    if (!contains(items, item)) items.emplace_back(item);
  }
  if (items.empty()) value.refuse("expected a list with commas");
  return items;
}

std::uint64_t size_in(const std::string& text) {
  return sim::Value{"", text, "--sizes"}.bytes(1, kMostBytes);
}

std::vector<std::uint64_t> sizes_in(const sim::Value& value) {
  std::set<std::uint64_t> sizes;
  for (const std::string& item : list_in(value)) {
    const std::size_t colon = item.find(':');
    const std::uint64_t first = size_in(item.substr(0, colon));
    const std::uint64_t last = size_in(item.substr(colon + 1));
    if (last < first) value.refuse("a range goes from the smaller size to the larger");
    for (std::uint64_t size = first; size < last; size *= 2) sizes.insert(size);
    sizes.insert(last);
  }
  if (sizes.size() > kMostSizes) value.refuse(fmt::format("the limit is {} sizes", kMostSizes));
  return {sizes.begin(), sizes.end()};
}

// A bare number is in seconds.
Nanos time_in(const char* flag, const std::string& text, Nanos least, Nanos most) {
  return sim::Value{"", text, flag}.time_ns(least, most, kSecond);
}

}  // namespace

const Words& operation_names() {
  static const Words kNames{"send", "write", "read"};
  return kNames;
}

const std::string& name_of(Operation operation) {
  return operation_names()[static_cast<std::size_t>(operation)];
}

Plan make_plan(const Options& options) try {
  const std::string providers =
      options.providers.value_or(options.host.empty() ? "spindrift" : "spindrift,tcp");
  Plan plan{.host = options.host,
            .port = static_cast<std::uint16_t>(
                sim::Value{"", options.port, "--port"}.whole(options.listen ? 0 : 1, UINT16_MAX)),
            .wait_ns = time_in("--wait", options.wait, 100 * kMillisecond, kLongestListeningNs),
            .time_limit_ns = time_in("--time-limit", options.time_limit, kSecond, kLongestListeningNs),
            .providers = list_in({"", providers, "--provider"}),
            .sizes = sizes_in({"", options.sizes, "--sizes"}),
            .time_ns = time_in("--time", options.time, kMillisecond, 60 * kSecond),
            .window = sim::Value{"", options.window, "--window"}.whole(1, kMostWindow),
            .timeout_ns = time_in("--timeout", options.timeout, 100 * kMillisecond, 600 * kSecond),
            .shared_memory = !options.no_shm};
  for (const std::string& name : plan.providers) {
    if (!is_provider_name(name))
      sim::Value{"", name, "--provider"}.refuse("expected a name that `fi_info -l` lists");
  }
  for (const std::string& name : list_in({"", sim::lower_case(options.operations), "--op"}))
    plan.operations.push_back(
        static_cast<Operation>(sim::Value{"", name, "--op"}.choice(join(operation_names(), "|"))));
  return plan;
} catch (const sim::InputError& error) {
  throw BenchError(error.what());
}

bool is_provider_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_;") == std::string_view::npos;
}

std::string format_size(std::uint64_t bytes) {
  if (bytes % kMiB == 0) return fmt::format("{} MiB", bytes / kMiB);
  return bytes % kKiB == 0 ? fmt::format("{} KiB", bytes / kKiB) : fmt::format("{} B", bytes);
}

}  // namespace spindrift::cli::bench
