#include <fmt/format.h>

#include <algorithm>

#include "cli/doctor/local_checks.h"
#include "cli/doctor/probe_format.h"

namespace spindrift::cli::doctor {
namespace {

using Interfaces = std::vector<io::Interface>;

// Whether it could be chosen without a setting, if its link were up.
bool is_eligible(io::Interface interface) {
  interface.up = true;
  return !interface.loopback && io::choose_interfaces({interface}, "").has_value();
}

bool is_poorer(io::Interface one, io::Interface other) {
  one.up = other.up = true;
  other.locator = one.locator;  // a bond has one family
  const auto ranked = io::choose_interfaces({one, other}, "");
  if (!ranked) return false;
  const io::Interface last = io::bond_interfaces(*ranked, true).back();
  return last.standby && last.name == one.name;
}

std::string describe_link(const io::Interface& link) {
  return fmt::format("{} ({}, {})", link.name, link.driver.empty() ? "no driver" : link.driver,
                     link.bits_per_second == 0 ? "speed unknown" : info::format_speed(link.bits_per_second));
}

void doubt_choice(const io::Interface& rail, const std::vector<info::NetworkDevice>& devices, Check& check) {
  if (rail.loopback) {
    check.warn("loopback-only", "ranks would use the loopback interface, which no other host can reach",
               "for a job on several hosts, bring a network interface up, and name it in FI_SPINDRIFT_IFACE");
    return;
  }
  if (rail.locator.type != Locator::Type::kMac && !is_eligible(rail)) {
    check.warn(
        "doubtful-interface",
        fmt::format("{} ({}) is link-local, or leads to this host's own containers or virtual machines",
                    rail.name, io::host_text(rail.locator)),
        "name the cluster's network in FI_SPINDRIFT_IFACE, or unset it");
    return;
  }
  for (const info::NetworkDevice& device : devices) {
    if (device.link.up && std::ranges::any_of(device.addresses, is_eligible) &&
        is_poorer(rail, device.link)) {
      check.warn("doubtful-interface",
                 fmt::format("{} is of a poorer kind or speed than {}", describe_link(rail),
                             describe_link(device.link)),
                 fmt::format("if {0} reaches the other hosts, set FI_SPINDRIFT_IFACE={0}", device.link.name));
      return;
    }
  }
}

// A link that is down tells no speed, so its kind alone says whether it is missed.
void find_dead_links(const io::Interface& best, const std::vector<info::NetworkDevice>& devices,
                     Check& check) {
  for (const info::NetworkDevice& device : devices) {
    io::Interface link = device.link;
    link.bits_per_second = best.bits_per_second;
    if (link.up || !std::ranges::any_of(device.addresses, is_eligible) || is_poorer(link, best)) continue;
    check.warn(
        "interface-down",
        fmt::format("{} has the address {}, but its link is down", link.name, io::host_text(link.locator)),
        fmt::format("check its cable and `ip link show {}`, or name the interfaces that you mean in "
                    "FI_SPINDRIFT_IFACE",
                    link.name));
  }
}

void judge_mtus(const Interfaces& active, Check& check) {
  const auto [narrowest, widest] = std::ranges::minmax(active, {}, &io::Interface::mtu);
  if (const unsigned least = least_mtu(widest.locator); narrowest.mtu < least) {
    check.fail(
        "mtu-too-small",
        fmt::format("{} has an MTU of {}, and at least {} is needed", narrowest.name, narrowest.mtu, least),
        fmt::format("ip link set {} mtu 1500", narrowest.name));
  } else if (narrowest.mtu != widest.mtu) {
    check.warn("mtu-mismatch",
               fmt::format("{} has an MTU of {} and {} of {}, but all rails to a peer use one packet size",
                           narrowest.name, narrowest.mtu, widest.name, widest.mtu),
               "give them one MTU, or leave one out of FI_SPINDRIFT_IFACE");
  }
}

// The kernel segments in software where a NIC cannot, but not without checksum offload. Virtual devices pass
// bursts whole, and need no GRO.
void judge_offloads(const info::NetworkDevice& device, Check& check) {
  const std::string& name = device.link.name;
  if (!device.offloads.send_checksum) {
    check.warn("offload-off", name + " does not compute checksums, so bursts leave packet by packet",
               fmt::format("ethtool -K {} tx on", name));
  }
  if (device.link.pci && !device.offloads.receive_merging) {
    check.warn("offload-off", name + " has GRO off, so packets are read one by one",
               fmt::format("ethtool -K {} gro on", name));
  }
}

std::string describe_coalescing(const info::Coalescing& waits) {
  if (waits.is_adaptive) return "coalesces adaptively";
  const unsigned wait_us = waits.nic_us + waits.kernel_us;
  return wait_us == 0 ? "does not coalesce" : fmt::format("coalesces for {} us", wait_us);
}

void judge_coalescing(const std::string& name, const info::Coalescing& waits, Check& check) {
  // About a round trip within a data centre. Adaptive coalescing waits only under load.
  constexpr unsigned kLongWaitUs = 50;
  const auto warn = [&](unsigned wait_us, const std::string& cure) {
    check.warn(
        "long-coalescing",
        fmt::format("{} holds interrupts back for up to {} us, which small messages wait for", name, wait_us),
        cure);
  };
  if (!waits.is_adaptive && waits.nic_us >= kLongWaitUs)
    warn(waits.nic_us, fmt::format("ethtool -C {} rx-usecs 8", name));
  if (waits.kernel_us >= kLongWaitUs)
    warn(waits.kernel_us, fmt::format("echo 0 >/sys/class/net/{}/gro_flush_timeout", name));
}

}  // namespace

Check check_coalescing(const info::Host& host) {
  Check check{.name = "interrupts"};
  Words described;
  for (const io::Interface& rail : host.rails.value_or(Interfaces())) {
    for (const info::NetworkDevice& device : host.devices) {
      if (rail.standby || device.link.name != rail.name) continue;
      described.push_back(rail.name + " " + describe_coalescing(device.coalescing));
      judge_coalescing(rail.name, device.coalescing, check);
    }
  }
  check.summary = join(described, "; ");
  return check;
}

Check check_interfaces(const info::Host& host) {
  Check check{.name = "interfaces"};
  if (!host.rails) {
    check.fail("no-interface", host.rails.error().message,
               "bring the interface up, or correct FI_SPINDRIFT_IFACE; `spindrift info` lists them all");
    return check;
  }
  Words described;
  Interfaces active;
  for (const io::Interface& rail : *host.rails) {
    described.push_back(fmt::format("{} {}, MTU {}{}", rail.name, io::host_text(rail.locator), rail.mtu,
                                    rail.standby ? ", on standby" : ""));
    if (!rail.standby) active.push_back(rail);
  }
  check.summary = join(described, "; ");

  for (const io::Interface& rail : active) doubt_choice(rail, host.devices, check);
  if (host.in_effect.iface.empty()) find_dead_links(active.front(), host.devices, check);
  judge_mtus(active, check);
  if (host.in_effect.xdp) return check;  // it uses no offload
  if (!host.in_effect.offload) {
    check.warn("offload-off", "FI_SPINDRIFT_OFFLOAD is off, so packets are sent and read one by one",
               "unset it, unless a driver mishandles bursts");
    return check;
  }
  for (const info::NetworkDevice& device : host.devices) {
    if (std::ranges::count(active, device.link.name, &io::Interface::name) != 0)
      judge_offloads(device, check);
  }
  return check;
}

}  // namespace spindrift::cli::doctor
