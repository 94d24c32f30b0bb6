#include "cli/bench/protocol.h"

#include <fmt/format.h>

#include <charconv>

#include "cli/system/terminal.h"

namespace spindrift::cli::bench {
namespace {

constexpr std::size_t kMostNameBytes = 256;
constexpr std::size_t kMostErrorBytes = 1024;

// The x keeps an empty text a word.
std::string in_hex(std::string_view bytes) {
  std::string word = "x";
  for (const char byte : bytes) word += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return word;
}

class Fields {
 public:
  Fields(const char* verb, const Words& words) : verb_(verb), words_(words) { require(next() == verb); }

  void require(bool holds) const {
    if (!holds) throw BenchError(fmt::format("expected a valid `{}` line from the other end", verb_));
  }

  const std::string& next() {
    require(position_ < words_.size());
    return words_[position_++];
  }

  std::uint64_t number(std::uint64_t least = 0, std::uint64_t most = UINT64_MAX) {
    const std::uint64_t value = parse(next(), 10);
    require(value >= least && value <= most);
    return value;
  }

  Nanos time_ns() { return static_cast<Nanos>(number(0, kLongestRunNs)); }

  std::string bytes(std::size_t most = kMostNameBytes) {
    const std::string_view word = next();
    require(word.starts_with('x') && word.size() % 2 == 1 && word.size() / 2 <= most);
    std::string text;
    for (std::size_t at = 1; at < word.size(); at += 2)
      text += static_cast<char>(parse(word.substr(at, 2), 16));
    return text;
  }

  std::string name() { return printable(bytes()); }

 private:
  std::uint64_t parse(std::string_view digits, int base) const {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    require(error == std::errc() && end == digits.end());
    return value;
  }

  const char* verb_;
  const Words& words_;
  std::size_t position_ = 0;
};

}  // namespace

using std::to_string;

Words to_words(const AgentSetup& setup) {
  return {"open", setup.provider, setup.needs_rma ? "1" : "0", setup.shared_memory ? "1" : "0",
          to_string(setup.most_bytes)};
}

AgentSetup read_setup(const Words& words) {
  Fields fields("open", words);
  AgentSetup setup{fields.next(), fields.number(0, 1) == 1, fields.number(0, 1) == 1,
                   fields.number(1, kMostBytes)};
  fields.require(is_provider_name(setup.provider));
  return setup;
}

Words to_words(const char* verb, const EndpointCard& card) {
  return {verb,
          in_hex(card.address),
          to_string(card.key),
          to_string(card.base),
          in_hex(card.host),
          in_hex(card.provider),
          in_hex(card.domain),
          in_hex(card.libfabric)};
}

EndpointCard read_card(const char* verb, const Words& words) {
  Fields fields(verb, words);
  return {fields.bytes(), fields.number(), fields.number(), fields.name(),
          fields.name(),  fields.name(),   fields.name()};
}

Words to_words(const RunSpec& run) {
  return {"run",
          to_string(static_cast<int>(run.operation)),
          to_string(run.bytes),
          to_string(run.window),
          to_string(run.rounds),
          to_string(run.seed),
          to_string(run.limit_ns)};
}

RunSpec read_run(const Words& words, const AgentSetup& setup) {
  Fields fields("run", words);
  return {static_cast<Operation>(fields.number(0, setup.needs_rma ? operation_names().size() - 1 : 0)),
          fields.number(1, setup.most_bytes),
          fields.number(0, kMostWindow),
          fields.number(1, kMostRounds),
          fields.number(),
          fields.time_ns()};
}

Words to_words(const RunTiming& timing) {
  Words words{"done", to_string(timing.elapsed_ns)};
  for (const Nanos time_ns : timing.round_ns) words.push_back(to_string(time_ns));
  return words;
}

RunTiming read_timing(const Words& words) {
  Fields fields("done", words);
  RunTiming timing{fields.time_ns()};
  for (Nanos& time_ns : timing.round_ns) time_ns = fields.time_ns();
  return timing;
}

Words error_words(std::string_view cause) { return {"error", in_hex(cause.substr(0, kMostErrorBytes))}; }

void check_for_error(const Words& words) {
  if (!words.empty() && words[0] == "error")
    throw BenchError(printable(Fields("error", words).bytes(kMostErrorBytes)));
}

}  // namespace spindrift::cli::bench
