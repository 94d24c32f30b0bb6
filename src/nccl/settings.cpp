#include "nccl/settings.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "base/quantity.h"
#include "nccl/log.h"
#include "nccl/wire.h"

namespace spindrift::nccl {
namespace {

constexpr std::string_view kPrefix = "OFI_NCCL_";

bool is_word(const char* text, std::initializer_list<const char*> words) {
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return strcasecmp(text, word) == 0; });
}

// An empty value counts as unset.
const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

[[noreturn]] void refuse_value(std::string_view name, std::string_view value, std::string_view accepted) {
  throw PluginError(abi::Status::kInvalidArgument, "{}={}: expected {}", name, value, accepted);
}

// Reads the plugin's variables, and remembers their names.
class VariableReader {
 public:
  const char* text(std::string_view suffix) {
    return variable(known_.emplace_back(std::string(kPrefix).append(suffix)).c_str());
  }
  const std::string& last_name() const { return known_.back(); }

  bool flag(std::string_view suffix, bool& setting) {
    const char* value = text(suffix);
    if (value == nullptr) return false;
    setting = is_word(value, {"1", "true"});
    if (!setting && !is_word(value, {"0", "false"})) refuse_value(last_name(), value, "0 or 1");
    return true;
  }

  void number(std::string_view suffix, std::int64_t& setting, std::int64_t least, std::int64_t most) {
    const char* value = text(suffix);
    if (value == nullptr) return;
    char* end = nullptr;
    setting = std::strtoll(value, &end, std::string_view(value).starts_with("0x") ? 16 : 10);
    if (*end != '\0' || setting < least || setting > most)
      refuse_value(last_name(), value, fmt::format("a whole number from {} to {}", least, most));
  }

  void range(std::string_view kind, PostedRange& setting) {
    number(fmt::format("RDMA_MIN_POSTED_{}_BUFFERS", kind), setting.least, 1, 1 << 16);
    number(fmt::format("RDMA_MAX_POSTED_{}_BUFFERS", kind), setting.most, 1, 1 << 16);
    if (setting.least <= setting.most) return;
    throw PluginError(abi::Status::kInvalidArgument, "{} ({}) is above {} ({})", known_[known_.size() - 2],
                      setting.least, last_name(), setting.most);
  }

  void warn_of_unknown_names() const {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view assignment = *entry;
      const std::string_view name = assignment.substr(0, assignment.find('='));
      if (name.starts_with(kPrefix) && std::find(known_.begin(), known_.end(), name) == known_.end())
        warn(fmt::format("{} is not a setting of this plugin, and is ignored", name));
    }
  }

 private:
  std::vector<std::string> known_;
};

void read_protocol(VariableReader& reader, Settings& settings) {
  const char* value = reader.text("PROTOCOL");
  if (value == nullptr || is_word(value, {"default"})) return;
  for (const Protocol protocol : {Protocol::kSendRecv, Protocol::kRdma}) {
    if (is_word(value, {name_of(protocol)})) settings.protocol = protocol;
  }
  if (!settings.protocol) refuse_value(reader.last_name(), value, "SENDRECV or RDMA");
}

void read_latency(VariableReader& reader, Settings& settings) {
  const char* value = reader.text("NET_LATENCY");
  if (value == nullptr) return;
  const Result<double> latency_us = parse_number(value);
  if (!latency_us || *latency_us < 0 || *latency_us > std::numeric_limits<float>::max())
    refuse_value(reader.last_name(), value, "microseconds, from 0");
  settings.latency_us = static_cast<float>(*latency_us);
}

// Here an empty value is an empty list.
void read_excluded_interfaces(VariableReader& reader, Settings& settings) {
  reader.text("EXCLUDE_TCP_IF");
  const char* value = std::getenv(reader.last_name().c_str());
  if (value != nullptr) settings.excluded_tcp_interfaces = split_list(value, ',');
}

void read_those_without_effect(VariableReader& reader) {
  for (const char* name :
       {"GDR_FLUSH_DISABLE", "DISABLE_DMABUF", "CUDA_FLUSH_ENABLE", "DISABLE_GDR_REQUIRED_CHECK"}) {
    if (bool ignored = false; reader.flag(name, ignored))
      inform(fmt::format("{} does not apply: the plugin moves host memory, without GPUDirect",
                         reader.last_name()));
  }
  for (const char* limit : {"MIN", "MAX"}) {
    const char* value = reader.text(fmt::format("RDMA_{}_POSTED_BOUNCE_BUFFERS", limit));
    if (value == nullptr || is_word(value, {"-1"})) continue;
    throw PluginError(
        abi::Status::kInvalidArgument,
        "{0} is deprecated: use {1}RDMA_{2}_POSTED_EAGER_BUFFERS and {1}RDMA_{2}_POSTED_CONTROL_BUFFERS",
        reader.last_name(), kPrefix, limit);
  }
}

// The provider's setting, which the plugin applies over any provider.
void read_peer_timeout(Settings& settings) {
  constexpr const char* kName = "FI_SPINDRIFT_PEER_TIMEOUT";
  const char* value = variable(kName);
  if (value == nullptr) return;
  settings.peer_timeout_ns = kNever;
  if (is_word(value, {"never"})) return;
  const Result<Nanos> timeout_ns =
      rounded_within(parse_duration_ns(value), 100 * kMillisecond, 3'600'000 * kSecond);
  if (!timeout_ns) refuse_value(kName, value, "100ms to 1000h, with ms, s, m or h; or never");
  settings.peer_timeout_ns = *timeout_ns;
}

// NCCL's own variables are read as it reads them.
long long nccl_number(const char* name, long long unset) {
  const char* value = variable(name);
  return value != nullptr ? std::strtoll(value, nullptr, 0) : unset;
}

// Whether NCCL_PROTO turns a protocol on for some collective. It has entries like "LL,Simple", "^LL128" and
// "allreduce:LL128", with semicolons between them. What no entry covers is left as `by_default`.
bool may_use_protocol(const char* protocol, bool by_default) {
  const char* value = variable("NCCL_PROTO");
  bool used = by_default;
  for (const std::string& entry : split_list(value != nullptr ? value : "", ';')) {
    const std::size_t colon = entry.find(':');
    const std::string_view list = std::string_view(entry).substr(colon + 1);
    const bool excludes = list.starts_with('^');
    const bool named =
        std::ranges::any_of(split_list(list.substr(excludes ? 1 : 0), ','),
                            [&](const auto& word) { return is_word(word.c_str(), {protocol}); });
    used = named != excludes || (used && colon != std::string::npos);
  }
  return used;
}

// NCCL receives LL and LL128 into an eighth of that protocol's buffer. Without GPUDirect it takes LL128 only
// when told to. NCCL_PROTO governs only collectives: the others use LL over the network if they are given
// buffers for it.
Polling find_polling() {
  const auto buffer_bytes = [](const char* name, std::size_t usual) {
    const long long given = nccl_number(name, 0);
    return given > 0 ? static_cast<std::size_t>(given) : usual;
  };
  Polling polling{.ll128_buffer_bytes = buffer_bytes("NCCL_LL128_BUFFSIZE", 4800 * kKiB)};
  if (may_use_protocol("LL", true) || nccl_number("NCCL_ALLOC_P2P_NET_LL_BUFFERS", 0) != 0 ||
      nccl_number("NCCL_NET_SHARED_BUFFERS", 1) == 0) {
    polling.max_bytes = buffer_bytes("NCCL_LL_BUFFSIZE", 512 * kKiB) / 8;
  }
  if (may_use_protocol("LL128", false))
    polling.max_bytes = std::max(polling.max_bytes, polling.ll128_buffer_bytes / 8);
  return polling;
}

}  // namespace

const char* name_of(Protocol protocol) { return protocol == Protocol::kRdma ? "RDMA" : "SENDRECV"; }

std::vector<std::string> split_list(std::string_view list, char separator) {
  std::vector<std::string> entries(1);
  for (const char c : list) {
    if (c == separator)
      entries.emplace_back();
    else if (std::isspace(static_cast<unsigned char>(c)) == 0)
      entries.back() += c;
  }
  std::erase(entries, "");
  return entries;
}

Settings read_settings() {
  Settings settings;
  VariableReader reader;
  read_protocol(reader, settings);
  read_latency(reader, settings);
  read_excluded_interfaces(reader, settings);
  read_those_without_effect(reader);
  reader.flag("USE_IPV6_TCP", settings.use_ipv6_tcp);
  reader.flag("DISABLE_NATIVE_RDMA_CHECK", settings.allow_emulated_writes);
  reader.flag("ENDPOINT_PER_COMM", settings.endpoint_per_connection);
  reader.flag("MR_CACHE_DISABLE", settings.no_registration_cache);
  reader.flag("ERRORCHECK_MUTEX", settings.checked_mutexes);
  reader.flag("RR_CTRL_MSG", settings.spread_control);
  reader.flag("DISABLE_CLOSE_MESSAGE", settings.no_close_message);
  reader.number("NIC_DUP_CONNS", settings.device_copies, 0, 16);
  reader.number("FORCE_NUM_RAILS", settings.forced_rails, 0, kMaxRails);
  reader.number("LANES", settings.lanes, 0, kMaxLanes);
  reader.number("DOMAIN_PER_THREAD", settings.domain_per_thread, -1, 1);
  reader.number("CQ_SIZE", settings.queue_entries, 1, 1 << 24);
  reader.number("CQ_READ_COUNT", settings.queue_batch, 1, 4096);
  reader.number("MR_KEY_SIZE", settings.key_bytes, 1, 8);
  reader.number("MIN_STRIPE_SIZE", settings.stripe_bytes, 1, INT64_MAX);
  reader.number("EAGER_MAX_SIZE", settings.eager_bytes, -1, 16 * kMiB);
  reader.number("SCHED_MAX_SMALL_RR_SIZE", settings.small_bytes, 0, INT64_MAX);
  reader.number("EARLY_COMPLETION", settings.early_completion, -1, 1);
  reader.number("CM_NUM_RX_BUFFERS", settings.notice_buffers, 1, 1 << 16);
  reader.range("EAGER", settings.eager_buffers);
  reader.range("CONTROL", settings.control_buffers);
  reader.warn_of_unknown_names();
  read_peer_timeout(settings);
  settings.polling = find_polling();
  if (const char* wanted = variable("NCCL_SOCKET_IFNAME");
      wanted != nullptr && !variable("FI_SPINDRIFT_IFACE"))
    settings.nccl_interfaces = wanted;
  // With AF_XDP a process's endpoints share the NIC's rings, so more threads would only contend for those.
  if (const char* backend = variable("FI_SPINDRIFT_BACKEND"); backend != nullptr && is_word(backend, {"xdp"}))
    settings.lanes = std::max<std::int64_t>(settings.lanes, 1);
  if (settings.lanes > 1 && settings.protocol == Protocol::kSendRecv) {
    throw PluginError(abi::Status::kInvalidArgument,
                      "OFI_NCCL_LANES={} needs OFI_NCCL_PROTOCOL=RDMA, or none", settings.lanes);
  }
  return settings;
}

void check_for_rdma(const Settings& settings) {
  if (settings.eager_bytes > settings.stripe_bytes) {
    throw PluginError(abi::Status::kInvalidArgument,
                      "OFI_NCCL_EAGER_MAX_SIZE ({}) is above OFI_NCCL_MIN_STRIPE_SIZE ({})",
                      settings.eager_bytes, settings.stripe_bytes);
  }
  if (settings.early_completion == 1 && settings.eager_bytes >= 0)
    throw PluginError(abi::Status::kInvalidArgument,
                      "OFI_NCCL_EARLY_COMPLETION=1 needs OFI_NCCL_EAGER_MAX_SIZE=-1");
}

}  // namespace spindrift::nccl
