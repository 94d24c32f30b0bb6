#include "io/interface.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace spindrift::io {
namespace {

Interface nic(const char* name, const std::string& host, const char* driver = "ice", unsigned gigabits = 0) {
  const bool ipv6 = host.find(':') != std::string::npos;
  Interface made{.name = name,
                 .locator = {.type = ipv6 ? Locator::Type::kIpv6 : Locator::Type::kIpv4},
                 .loopback = std::string_view(name) == "lo",
                 .prefix_bits = ipv6 ? 64U : 24U,
                 .bits_per_second = gigabits * 1'000'000'000ULL,
                 .driver = driver};
  inet_pton(ipv6 ? AF_INET6 : AF_INET, host.c_str(), made.locator.host.data());
  return made;
}

// "name=host:0 ..." or the error.
std::string chosen_from(const std::vector<Interface>& found, std::string_view wanted = "") {
  const auto chosen = choose_interfaces(found, wanted);
  if (!chosen) return chosen.error().message;
  std::string text;
  for (const Interface& entry : *chosen) text += entry.name + "=" + to_string(entry.locator) + " ";
  return text;
}

std::vector<Interface> workstation() {
  std::vector<Interface> found = {nic("lo", "127.0.0.1"),
                                  nic("lo", "::1"),
                                  nic("docker0", "172.17.0.1", "bridge", 10),
                                  nic("virbr0", "192.168.122.1", "bridge"),
                                  nic("br-0123456789ab", "172.18.0.1", "bridge"),
                                  nic("usb0", "169.254.3.1"),
                                  nic("eth1", "fe80::1"),
                                  nic("eth2", "10.2.0.1", "ice", 100)};
  found.back().up = false;
  return found;
}

TEST(Interfaces, LoopbackIsChosenOnlyWhenNothingElseIsSensible) {
  std::vector<Interface> found = workstation();
  EXPECT_EQ(chosen_from(found), "lo=127.0.0.1:0 ");
  found.push_back(nic("br-data", "10.0.0.1", "bridge"));
  EXPECT_EQ(chosen_from(found), "br-data=10.0.0.1:0 ");
  EXPECT_EQ(chosen_from({}), "no network interface is usable; set FI_SPINDRIFT_IFACE to one of: none");
}

TEST(Interfaces, RankByMediumSpeedRouteAndNameInAnyOrderOfDiscovery) {
  std::vector<Interface> found = {nic("wg0", "10.6.0.1", "tun", 400),  nic("pod", "10.5.0.1", "veth", 10),
                                  nic("eth0", "10.0.0.1", "igb", 1),   nic("eth1", "10.1.0.1", "ice", 100),
                                  nic("eth2", "10.2.0.1", "ice", 100), nic("eth3", "10.3.0.1", "ice", 100)};
  found[2].default_route = found[5].default_route = true;
  for (std::size_t turn = 0; turn < found.size(); ++turn) {
    std::rotate(found.begin(), found.begin() + 1, found.end());
    EXPECT_EQ(
        chosen_from(found),
        "eth3=10.3.0.1:0 eth1=10.1.0.1:0 eth2=10.2.0.1:0 eth0=10.0.0.1:0 pod=10.5.0.1:0 wg0=10.6.0.1:0 ");
  }
}

TEST(Interfaces, AnInterfaceOffersItsPrimaryIpv4AddressBeforeIpv6) {
  EXPECT_EQ(chosen_from({nic("eth0", "fd00::1"), nic("eth0", "10.0.0.9"), nic("eth0", "10.0.0.1")}),
            "eth0=10.0.0.9:0 ");
  EXPECT_EQ(chosen_from({nic("eth0", "fe80::1"), nic("eth0", "169.254.0.1"), nic("eth0", "fd00::1")}, "eth0"),
            "eth0=[fd00::1]:0 ");
}

TEST(Interfaces, TheUserPicksByNameAddressOrSubnet) {
  EXPECT_EQ(chosen_from(workstation(), "docker0"), "docker0=172.17.0.1:0 ");
  EXPECT_EQ(chosen_from(workstation(), "169.254.3.1"), "usb0=169.254.3.1:0 ");
  EXPECT_EQ(chosen_from(workstation(), "::1"), "lo=[::1]:0 ");
  EXPECT_EQ(chosen_from(workstation(), "172.19.9.9/15"), "br-0123456789ab=172.18.0.1:0 ");
  EXPECT_EQ(chosen_from(workstation(), "172.16.0.0/12"), "docker0=172.17.0.1:0 ");
  EXPECT_EQ(chosen_from({nic("a", "10.0.0.1"), nic("b", "fd00:1::5")}, "fd00::/16"), "b=[fd00:1::5]:0 ");
}

TEST(Interfaces, AListKeepsItsOrderAndEachEntryMustBeRight) {
  EXPECT_EQ(chosen_from(workstation(), "usb0,172.17.0.0/16"), "usb0=169.254.3.1:0 docker0=172.17.0.1:0 ");
  for (const auto& [list, cause] :
       {std::pair("usb0,eth9", "no interface 'eth9' is up"), std::pair("usb0,", "no interface '' is up"),
        std::pair("lo,127.0.0.1", "lo is named twice"),
        std::pair("usb0,::1", "their address families differ")}) {
    EXPECT_NE(chosen_from(workstation(), list).find(cause), std::string::npos) << list;
  }
}

TEST(Interfaces, ABondHasOneFamilyAndKeepsThePoorerOnStandby) {
  const auto ranked =
      choose_interfaces({nic("eth0", "10.0.0.1", "igb", 1), nic("eth1", "10.1.0.1", "ice", 100),
                         nic("eth2", "10.2.0.1", "ice", 100), nic("eth3", "fd00::1", "ice", 100),
                         nic("wg0", "10.6.0.1", "tun", 400)},
                        "");
  std::vector<Interface> bond = bond_interfaces(ranked.value(), true);
  EXPECT_EQ(names_of(bond), "eth1,eth2,eth0,wg0");
  std::erase_if(bond, [](const Interface& entry) { return entry.standby; });
  EXPECT_EQ(names_of(bond), "eth1,eth2");
}

TEST(Interfaces, AWrongChoiceListsWhatExists) {
  for (const char* wanted :
       {"eth9", "eth1", "eth2", "10.9.0.0/16", "127.0.0.1/33", "127.0.0.1/", "fe80::1"}) {
    const std::string error = chosen_from(workstation(), wanted);
    EXPECT_TRUE(error.starts_with(std::string("FI_SPINDRIFT_IFACE=") + wanted + ": ")) << error;
    EXPECT_TRUE(error.ends_with("usb0 (169.254.3.1/24), eth2 (10.2.0.1/24, down)")) << error;
  }
}

TEST(Interfaces, DiscoveryFindsLoopback) {
  const Interface loopback = usable_interfaces("127.0.0.1").value().at(0);
  EXPECT_TRUE(loopback.loopback);
  EXPECT_GT(loopback.index, 0U);
  EXPECT_GE(loopback.mtu, 1280U);
  EXPECT_EQ(subnet_of(loopback), "127.0.0.0/8");
}

TEST(Interfaces, OnlyAPciBusGivesAPciAddress) {
  EXPECT_TRUE(parse_pci_address("0001:3b:1f.2") == (PciAddress{1, 0x3b, 0x1f, 2}));
  for (const char* bus : {"", "N/A", "usb-0000:00:14.0-1", "0000:00:14.0-1"})
    EXPECT_FALSE(parse_pci_address(bus)) << bus;
}

}  // namespace
}  // namespace spindrift::io
