#include "provider/placement.h"

#include <fmt/format.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "provider/address_bytes.h"
#include "provider/supervised_job.h"
#include "runtime/log.h"

namespace spindrift::provider {
namespace {

// MPI libraries call fi_getinfo many times.
void show_mistake_once(const Error& error) {
  static std::atomic_flag shown;
  if (!shown.test_and_set()) runtime::warn(error.message);
}

// Hosts differ in their interfaces, so the user has to know which one this is.
void show_mistake_of_host(const Error& error) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  show_mistake_once({fmt::format("{} (on {})", error.message, host.data())});
}

// Peers would send to their own loopback, and wait.
Result<Rails> refuse_lone_loopback(Rails chosen) {
  if (!chosen.front().loopback || !job_spans_hosts()) return chosen;
  return fail(
      "no network interface is usable, and the job has other hosts; bring one up with an address, or name "
      "one of those that `spindrift info` lists in FI_SPINDRIFT_IFACE");
}

// At least one. Without a node, a source has the wildcard host.
Result<std::vector<Locator>> resolve(const char* node, const char* service, std::uint64_t flags) {
  const addrinfo wishes{.ai_flags = ((flags & FI_SOURCE) != 0 ? AI_PASSIVE : 0) |
                                    ((flags & FI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                        .ai_socktype = SOCK_DGRAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(node, service, &wishes, &first);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Locator> locators;
  for (const addrinfo* answer = first; answer != nullptr; answer = answer->ai_next) {
    if (const auto locator = io::ip_locator(answer->ai_addr)) locators.push_back(*locator);
  }
  if (!locators.empty()) return locators;
  return fail(fmt::format("cannot resolve node '{}' and service '{}': {}", node != nullptr ? node : "",
                          service != nullptr ? service : "", gai_strerror(error)));
}

// Empty when the application asked for none.
Result<std::vector<Locator>> wanted_sources(const Hints& hints, const char* node, const char* service,
                                            std::uint64_t flags) {
  if ((flags & FI_SOURCE) != 0 && (node != nullptr || service != nullptr))
    return resolve(node, service, flags);
  if (hints.info.src_addr == nullptr) return {};
  const Result<Address> source = decode_address(hints.info.src_addr, hints.info.src_addrlen);
  if (!source) return fail("refused hints: src_addr: " + source.error().message);
  return std::vector{source->locators[0]};
}

Result<std::optional<wire::EncodedAddress>> wanted_destination(const Hints& hints, const char* node,
                                                               const char* service, std::uint64_t flags) {
  if ((flags & FI_SOURCE) == 0 && (node != nullptr || service != nullptr)) {
    return resolve(node, service, flags).map([](const std::vector<Locator>& locators) {
      return std::optional(encode_location(locators.front()));
    });
  }
  if (hints.info.dest_addr == nullptr) return std::nullopt;
  const Result<Address> destination = decode_address(hints.info.dest_addr, hints.info.dest_addrlen);
  if (!destination) return fail("refused hints: dest_addr: " + destination.error().message);
  return wire::encode_address(*destination);
}

bool names_no_host(const std::vector<Locator>& sources) {
  return sources.empty() || sources.front().host == Locator().host;
}

// All that an application may ask for by name.
Result<std::vector<io::Interface>> allowed_interfaces(const runtime::Settings& settings) {
  return settings.iface.empty() ? io::discover_interfaces()
                                : io::usable_interfaces(settings.iface, settings.xdp);
}

Result<std::vector<io::Interface>> matching_interfaces(const runtime::Settings& settings, const Hints& hints,
                                                       const std::vector<Locator>& sources) {
  const std::string& setting = settings.iface;
  auto found = allowed_interfaces(settings);
  if (!found) return found.or_else(show_mistake_of_host);

  const char* domain = hints.domain.name;
  const char* fabric = hints.fabric.name;
  const bool any_host = names_no_host(sources);
  std::erase_if(*found, [&](const io::Interface& interface) {
    const auto is_its_host = [&](const Locator& source) {
      return source.type == interface.locator.type && source.host == interface.locator.host;
    };
    return (domain != nullptr && interface.name != domain) ||
           (fabric != nullptr && io::subnet_of(interface) != fabric) ||
           (!any_host && std::ranges::none_of(sources, is_its_host));
  });
  if (found->empty()) {
    return fail(fmt::format(
        "refused hints: no interface{} has domain_attr.name {}, fabric_attr.name {} and source {}",
        setting.empty() ? "" : " that FI_SPINDRIFT_IFACE allows", domain != nullptr ? domain : "(any)",
        fabric != nullptr ? fabric : "(any)", any_host ? "(any)" : to_string(sources.front())));
  }
  // An interface that is asked for is used even if it would not be chosen unasked.
  if (!setting.empty()) return found;
  if (domain != nullptr || !any_host) return io::choose_interfaces(*found, found->front().name);
  return io::choose_interfaces(*found, "").and_then(refuse_lone_loopback).or_else(show_mistake_of_host);
}

// Empty unless there are several interfaces, and the application asks for nothing that sets one apart.
Rails matching_bond(const runtime::Settings& settings, const Hints& hints,
                    const std::vector<Locator>& sources) {
  const auto usable = io::usable_interfaces(settings.iface, settings.xdp);
  if (!usable) return {};
  Rails bond = io::bond_interfaces(*usable, settings.iface.empty());
  const char* domain = hints.domain.name;
  const char* fabric = hints.fabric.name;
  // A name with commas asks for a bond of just those interfaces.
  if (domain != nullptr && io::names_of(bond) != domain) {
    const auto listed = [&](const Rails& allowed) { return io::choose_interfaces(allowed, domain); };
    bond = allowed_interfaces(settings).and_then(listed).value_or(Rails());
  }
  const bool suits = domain != nullptr ? io::names_of(bond) == domain : names_no_host(sources);
  return bond.size() > 1 && suits && (fabric == nullptr || fabric_name_of(bond) == fabric) ? bond : Rails();
}

}  // namespace

std::string fabric_name_of(const Rails& rails) {
  std::string name;
  for (const io::Interface& interface : rails) name += (name.empty() ? "" : ",") + io::subnet_of(interface);
  return name;
}

Result<Placement> place(const Hints& hints, const char* node, const char* service, std::uint64_t flags) {
  const auto settings = runtime::load_settings().or_else(show_mistake_once);
  if (!settings) return tl::unexpected(settings.error());
  const auto sources = wanted_sources(hints, node, service, flags);
  if (!sources) return tl::unexpected(sources.error());
  const auto destination = wanted_destination(hints, node, service, flags);
  if (!destination) return tl::unexpected(destination.error());
  Placement placement{.settings = *settings, .destination = *destination};
  if (settings->stats_dir.empty()) placement.settings.stats_dir = job_counters_folder();
  if (Rails bond = matching_bond(*settings, hints, *sources); !bond.empty())
    placement.domains.push_back(std::move(bond));
  const auto interfaces = matching_interfaces(*settings, hints, *sources);
  if (!interfaces && placement.domains.empty()) return tl::unexpected(interfaces.error());
  for (const io::Interface& interface : interfaces.value_or(Rails()))
    placement.domains.push_back({interface});

  for (Rails& rails : placement.domains)
    rails.front().locator.port = sources->empty() ? 0 : sources->front().port;
  return placement;
}

}  // namespace spindrift::provider
