#include "cli/info/info.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/info/host.h"
#include "cli/report/table.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::info {
namespace {

using Json = nlohmann::ordered_json;

std::string address_text(const io::Interface& address) {
  const std::string host = io::host_text(address.locator);
  return address.locator.type == Locator::Type::kMac ? host : fmt::format("{}/{}", host, address.prefix_bits);
}

Words addresses_of(const NetworkDevice& device) {
  Words addresses;
  for (const io::Interface& address : device.addresses) addresses.push_back(address_text(address));
  return addresses;
}

std::string offloads_text(const Offloads& offloads) {
  Words on;
  if (offloads.udp_segmentation) on.emplace_back("uso");
  if (offloads.receive_merging) on.emplace_back("gro");
  if (offloads.send_checksum) on.emplace_back("tx-csum");
  if (offloads.receive_checksum) on.emplace_back("rx-csum");
  return on.empty() ? "none" : join(on, ",");
}

std::string libfabric_text(const InstalledLibfabric& libfabric) {
  return fmt::format("{}, {}; {} Spindrift", libfabric.version(), libfabric.path.string(),
                     libfabric.offers_spindrift ? "offers" : "does NOT offer");
}

void print_heading(std::string_view heading) { fmt::print("\n{}\n", styled(heading, Style::kBold)); }

void print_item(std::string_view label, std::string_view text) {
  fmt::print("  {:<12} {}\n", printable(label), printable(text));
}

void print_devices(const std::vector<NetworkDevice>& devices) {
  Table table = {{"name", "link", "address", "MTU", "speed", "driver", "queues", "offloads", "XDP"}};
  for (const NetworkDevice& device : devices) {
    const io::Interface& link = device.link;
    table.push_back({printable(link.name), link.up ? "up" : "down", address_text(link),
                     std::to_string(link.mtu), format_speed(link.bits_per_second),
                     link.driver.empty() ? "-" : printable(link.driver),
                     device.receive_queues ? std::to_string(*device.receive_queues) : "-",
                     offloads_text(device.offloads), std::string(name_of(device.xdp))});
    for (std::size_t other = 1; other < device.addresses.size(); ++other)
      table.push_back({"", "", address_text(device.addresses[other])});
  }
  print_heading("Interfaces");
  for (const std::string& line : split(format_table(table), '\n')) fmt::print("  {}\n", line);
}

void print_rails(const Host& host) {
  print_heading("Rails");
  if (!host.rails) return print_item("none", host.rails.error().message);
  for (const io::Interface& rail : *host.rails)
    print_item(rail.name, address_text(rail) + (rail.standby ? ", on standby" : ""));
}

void print_software(const Software& software) {
  print_heading("Software");
  print_item("provider", software.provider ? software.provider->string() : software.provider.error().message);
  print_item("libfabric", software.libfabric ? libfabric_text(*software.libfabric)
                                             : "not found: " + software.libfabric.error().message);
  if (software.mpis.empty()) print_item("MPI", "not found");
  for (const Mpi& mpi : software.mpis) {
    print_item("MPI", fmt::format("{}, {}{}", mpi.name, mpi.launcher.string(),
                                  mpi.obstacle.empty() ? "" : "; built WITHOUT libfabric"));
    if (mpi.own_libfabric) print_item("", "with libfabric " + libfabric_text(*mpi.own_libfabric));
  }
  print_item("NCCL",
             software.nccl ? software.nccl->version() + ", " + software.nccl->path.string() : "not found");
  print_item("NCCL plugin", software.nccl_plugin.value_or("not found").string());
}

std::optional<std::string> value_of_setting(const Setting& setting) {
  if (setting.given || setting.spec.default_value.empty()) return setting.given;
  return std::string(setting.spec.default_value);
}

const char* origin_of(const Setting& setting) { return setting.given ? "environment" : "default"; }

void print_settings(const Host& host) {
  print_heading("Settings");
  for (const Setting& setting : host.settings) {
    const std::string line = fmt::format("{:<33} {:<12} {}", setting.spec.name, origin_of(setting),
                                         printable(value_of_setting(setting).value_or("(unset)")));
    fmt::print("  {}\n", setting.given ? styled(line, Style::kBold) : line);
    if (!setting.mistake.empty()) fmt::print("    {}\n", styled(printable(setting.mistake), Style::kRed));
  }
  for (const std::string& line : host.unknown_settings)
    fmt::print("  {}\n", styled(printable(line), Style::kYellow));
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Value>
Json error_of(const Result<Value>& result) {
  return result ? Json() : Json(result.error().message);
}

Json json_of(const NetworkDevice& device) {
  const io::Interface& link = device.link;
  return {{"name", link.name},
          {"up", link.up},
          {"addresses", addresses_of(device)},
          {"mtu", link.mtu},
          {"bits_per_second", link.bits_per_second == 0 ? Json() : Json(link.bits_per_second)},
          {"driver", text_or_null(link.driver)},
          {"receive_queues", or_null(device.receive_queues)},
          {"offloads",
           {{"udp_segmentation", device.offloads.udp_segmentation},
            {"gro", device.offloads.receive_merging},
            {"tx_checksum", device.offloads.send_checksum},
            {"rx_checksum", device.offloads.receive_checksum}}},
          {"xdp", name_of(device.xdp)}};
}

Json json_of(const InstalledLibfabric& libfabric) {
  return {{"version", libfabric.version()},
          {"path", libfabric.path.string()},
          {"offers_spindrift", libfabric.offers_spindrift}};
}

Json json_of(const Mpi& mpi) {
  return {{"name", mpi.name},
          {"launcher", mpi.launcher.string()},
          {"default", mpi.is_default},
          {"obstacle", text_or_null(mpi.obstacle)},
          {"libfabric", mpi.own_libfabric ? json_of(*mpi.own_libfabric) : Json()}};
}

Json json_of(const io::Interface& rail) {
  return {{"interface", rail.name}, {"address", address_text(rail)}, {"standby", rail.standby}};
}

Json json_of(const Setting& setting) {
  return {{"name", setting.spec.name},
          {"value", or_null(value_of_setting(setting))},
          {"origin", origin_of(setting)},
          {"error", text_or_null(setting.mistake)}};
}

template <typename Item>
Json json_list(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const Host& host) {
  const Software& software = host.software;
  const std::optional<Nccl>& nccl = software.nccl;
  return {{"format", 1},
          {"version", SPINDRIFT_VERSION},
          {"host", host.name},
          {"kernel", host.kernel},
          {"machine", host.machine},
          {"cpus", host.cpus},
          {"interfaces", json_list(host.devices)},
          {"rails", host.rails ? json_list(*host.rails) : Json::array()},
          {"rails_error", error_of(host.rails)},
          {"provider", text_or_null(software.provider.value_or("").string())},
          {"libfabric", software.libfabric ? json_of(*software.libfabric) : Json()},
          {"libfabric_error", error_of(software.libfabric)},
          {"mpis", json_list(software.mpis)},
          {"nccl", nccl ? Json{{"version", nccl->version()}, {"path", nccl->path.string()}} : Json()},
          {"nccl_plugin", text_or_null(software.nccl_plugin.value_or("").string())},
          {"settings", json_list(host.settings)},
          {"unknown_settings", host.unknown_settings}};
}

}  // namespace

Result<> print_info(bool as_json) {
  const Result<Host> host = survey_host();
  if (!host) return tl::unexpected(host.error());
  if (as_json) {
    fmt::print("{}\n", json_of(*host).dump(2, ' ', true, Json::error_handler_t::replace));
    return {};
  }
  fmt::print("Spindrift {} on {}: Linux {}, {}, {} CPUs\n", SPINDRIFT_VERSION, printable(host->name),
             host->kernel, host->machine, host->cpus);
  print_devices(host->devices);
  print_rails(*host);
  print_software(host->software);
  print_settings(*host);
  return {};
}

}  // namespace spindrift::cli::info
