#include "cli/cluster/hosts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "cli/system/terminal.h"
#include "sim/input/text.h"

namespace spindrift::cli {
namespace {

constexpr std::size_t kMostHosts = 100'000;

bool is_small_number(std::string_view text) {
  return !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// ssh would take a leading '-' for an option.
bool is_host_name(std::string_view name) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || mentions("._-:@%", {&letter, 1});
  });
}

Result<> expand_ranges(const std::string& pattern, Words& hosts) {
  const std::size_t open = pattern.find('[');
  const std::size_t close = pattern.find(']', open);
  if (close == std::string::npos) {
    const bool has_count = std::ranges::count(pattern, ':') == 1;  // an IPv6 address has more
    const std::string name = has_count ? pattern.substr(0, pattern.find(':')) : pattern;
    if (!is_host_name(name)) return fail(fmt::format("'{:.80}' is not a host's name", printable(pattern)));
    if (hosts.size() == kMostHosts) return fail(fmt::format("there are over {} hosts", kMostHosts));
    hosts.push_back(name);
    return {};
  }
  for (const std::string& range : split(pattern.substr(open + 1, close - open - 1), ',')) {
    const std::string first = range.substr(0, range.find('-'));
    const std::string last = range.substr(range.find('-') + 1);
    if (!is_small_number(first) || !is_small_number(last) || std::stoul(last) < std::stoul(first))
      return fail(fmt::format("'{:.80}' is not a range like 01-16", printable(range)));
    for (std::size_t number = std::stoul(first); number <= std::stoul(last); ++number) {
      const std::string one =
          fmt::format("{}{:0{}}{}", pattern.substr(0, open), number, first.size(), pattern.substr(close + 1));
      if (Result<> expanded = expand_ranges(one, hosts); !expanded) return expanded;
    }
  }
  return {};
}

Result<> expand_list(std::string_view list, Words& hosts) {
  std::string patterns(list);
  bool in_brackets = false;
  for (char& letter : patterns) {
    if (letter == '[' || letter == ']') in_brackets = letter == '[';
    if (letter == ',' && !in_brackets) letter = ' ';
  }
  for (const std::string& pattern : split(patterns, ' ')) {
    if (Result<> expanded = expand_ranges(pattern, hosts); !expanded) return expanded;
  }
  return {};
}

Result<Words> without_repeats(Words hosts, const std::string& source) {
  std::set<std::string> seen;
  std::erase_if(hosts, [&](const std::string& host) { return !seen.insert(host).second; });
  if (hosts.empty()) return fail(source + " names no host");
  return hosts;
}

}  // namespace

Result<Words> parse_hosts(std::string_view list) {
  Words hosts;
  return expand_list(list, hosts).and_then([&] { return without_repeats(hosts, "the list"); });
}

Result<Words> read_hostfile(const std::string& path) try {
  const std::string text = sim::read_text(path);
  Words hosts;
  std::size_t number = 1;
  for (std::size_t start = 0; start < text.size(); ++number) {
    const std::string_view line = std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    const auto words = sim::split_at(line.substr(0, line.find('#')), " \t");
    if (words.empty()) continue;
    if (const Result<> expanded = expand_list(words.front(), hosts); !expanded)
      return fail(fmt::format("{}:{}: {}", path, number, expanded.error().message));
  }
  return without_repeats(hosts, path);
} catch (const sim::InputError& error) {
  return fail(printable(error.what()));
}

Result<Words> allocated_hosts(const Environment& environment) {
  const std::string list = value_of(environment, "SLURM_JOB_NODELIST");
  if (list.empty()) return fail("there is no Slurm allocation here: run this under salloc or sbatch");
  return parse_hosts(list);
}

Result<Words> chosen_hosts(const HostOptions& options) {
  if (options.slurm) return allocated_hosts(current_environment());
  return options.file.empty() ? parse_hosts(options.list) : read_hostfile(options.file);
}

std::string list_some(const Words& hosts) {
  constexpr std::ptrdiff_t kMostNamed = 8;
  if (std::ssize(hosts) <= kMostNamed) return join(hosts, ", ");
  return fmt::format("{} and {} more", join({hosts.begin(), hosts.begin() + kMostNamed}, ", "),
                     hosts.size() - kMostNamed);
}

}  // namespace spindrift::cli
