#include "cli/cluster/hosts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "cli/system/terminal.h"
#include "sim/input/text.h"

namespace spindrift::cli {
namespace {

constexpr std::size_t kMostNames = 1'000'000;  // a file may have a line for each rank
constexpr std::size_t kMostHosts = 4096;       // each takes a process here

bool is_small_number(std::string_view text) {
  return !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string without_count(const std::string& word) {
  const std::size_t colon = word.find(':');
  if (colon == std::string::npos || word.rfind(':') != colon) return word;  // an IPv6 address has more
  return colon + 1 == word.size() || is_small_number(word.substr(colon + 1)) ? word.substr(0, colon) : "";
}

Result<> expand_ranges(const std::string& pattern, Words& hosts) {
  const std::size_t open = pattern.find('[');
  const std::size_t close = pattern.find(']', open);
  if (close == std::string::npos) {
    const std::string name = without_count(pattern);
    if (!is_host_name(name)) return fail(fmt::format("'{:.80}' is not a host's name", printable(pattern)));
    if (hosts.size() == kMostNames) return fail(fmt::format("there are over {} hosts", kMostHosts));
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
    if (mentions("\t\r\n", {&letter, 1}) || (letter == ',' && !in_brackets)) letter = ' ';
  }
  bool follows_host = false;
  for (const std::string& pattern : split(patterns, ' ')) {
    // A count that stands apart, as in "node1 4" or "node1 : 4".
    if (follows_host && (pattern == ":" || is_small_number(pattern.substr(pattern.starts_with(':') ? 1 : 0))))
      continue;
    if (Result<> expanded = expand_ranges(pattern, hosts); !expanded) return expanded;
    follows_host = true;
  }
  return {};
}

// Without its comment, and without options such as "slots=4" or "slots = 4".
std::string_view hosts_in_line(std::string_view line) {
  line = line.substr(0, line.find('#'));
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) return line;
  const std::string_view before = sim::trimmed(line.substr(0, equals));
  const std::size_t option = before.find_last_of(" \t:,");
  return option == std::string_view::npos ? line : before.substr(0, option);
}

Result<Words> without_repeats(const Words& names, const std::string& source) {
  std::set<std::string> seen;
  Words hosts;
  for (const std::string& name : names) {
    if (seen.insert(name).second) hosts.push_back(name);
  }
  if (hosts.empty()) return fail(source + " names no host");
  if (hosts.size() > kMostHosts) return fail(fmt::format("{} names over {} hosts", source, kMostHosts));
  return hosts;
}

}  // namespace

Result<Words> parse_hosts(std::string_view list, const std::string& source) {
  Words hosts;
  if (const Result<> expanded = expand_list(list, hosts); !expanded)
    return fail(fmt::format("{}: {}", source, expanded.error().message));
  return without_repeats(hosts, source);
}

Result<Words> read_hostfile(const std::string& path) try {
  const std::string text = sim::read_text(path);
  Words hosts;
  std::size_t number = 1;
  for (std::size_t start = 0; start < text.size(); ++number) {
    const std::string_view line = std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    if (const Result<> expanded = expand_list(hosts_in_line(line), hosts); !expanded)
      return fail(fmt::format("{}:{}: {}", path, number, expanded.error().message));
  }
  return without_repeats(hosts, path);
} catch (const sim::InputError& error) {
  return fail(printable(error.what()));
}

Result<Words> chosen_hosts(const HostOptions& options) {
  if (options.slurm) return allocated_hosts(current_environment());
  return options.file ? read_hostfile(*options.file) : parse_hosts(options.list.value_or(""), "--hosts");
}

Result<Words> allocated_hosts(const Environment& environment) {
  constexpr const char* kVariable = "SLURM_JOB_NODELIST";
  const std::string list = value_of(environment, kVariable);
  if (list.empty()) return fail("there is no Slurm allocation here: run this under salloc or sbatch");
  return parse_hosts(list, kVariable);
}

bool is_host_name(std::string_view name) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || mentions("._-:@%", {&letter, 1});
  });
}

std::string list_some(const Words& names) {
  constexpr std::ptrdiff_t kMostNamed = 8;
  if (std::ssize(names) <= kMostNamed) return join(names, ", ");
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + kMostNamed}, ", "),
                     names.size() - kMostNamed);
}

}  // namespace spindrift::cli
