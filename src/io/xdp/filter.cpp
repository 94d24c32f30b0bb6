#include "io/xdp/filter.h"

#include <fmt/format.h>
#include <linux/if_link.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "io/xdp/assembler.h"
#include "io/xdp/frame.h"
#include "io/xdp/lease.h"

namespace spindrift::io::xdp {
namespace {

struct EndpointKey {
  std::array<std::uint8_t, 16> host{};
  std::uint32_t queue = 0;
  std::uint16_t port = 0;  // in network order
  std::uint16_t type = 0;
};

struct EndpointValue {
  std::uint32_t socket = 0;  // its index in the map of sockets
  std::uint32_t max_udp_bytes = 0;
};

using enum Assembler::Register;
constexpr auto kContext = kR6;
constexpr auto kFrame = kR7;
constexpr auto kFrameEnd = kR8;
constexpr auto kUdpLength = kR9;

Assembler::Place in_frame(std::size_t offset) { return {kFrame, static_cast<std::ptrdiff_t>(offset)}; }
Assembler::Place in_ip(std::size_t offset) { return in_frame(kEthernetBytes + offset); }
Assembler::Place in_key(std::size_t offset) {
  return {kStack, static_cast<std::ptrdiff_t>(offset - sizeof(EndpointKey))};
}

void pass_if_shorter(Assembler& code, std::size_t bytes) {
  code.point(kR1, in_frame(bytes));
  code.jump_if(kR1, BPF_JGT, kFrameEnd, "pass");
}

void pass_unless(Assembler& code, Assembler::Place byte, int value) {
  code.load(BPF_B, kR1, byte);
  code.jump_if_number(kR1, BPF_JNE, value, "pass");
}

void look_up_by(Assembler& code, Locator::Type type, std::size_t host_offset, std::size_t host_bytes) {
  for (std::size_t done = 0; done < host_bytes; done += 2) {
    code.load(BPF_H, kR1, in_frame(host_offset + done));
    code.store(BPF_H, in_key(offsetof(EndpointKey, host) + done), kR1);
  }
  code.load(BPF_H, kR1, in_frame(udp_offset(type) + offsetof(udphdr, dest)));
  code.store(BPF_H, in_key(offsetof(EndpointKey, port)), kR1);
  code.store_number(BPF_H, in_key(offsetof(EndpointKey, type)), static_cast<int>(type));
  code.load(BPF_H, kUdpLength, in_frame(udp_offset(type) + offsetof(udphdr, len)));
  code.jump("look up");
}

std::vector<bpf_insn> write_program(const Filter& filter, unsigned interface) {
  using enum Locator::Type;
  Assembler code;
  code.copy(kContext, kR1);
  code.load(BPF_W, kFrame, {kContext, offsetof(xdp_md, data)});
  code.load(BPF_W, kFrameEnd, {kContext, offsetof(xdp_md, data_end)});
  for (std::size_t done = 0; done < sizeof(EndpointKey); done += 8)
    code.store_number(BPF_DW, in_key(done), 0);
  pass_if_shorter(code, payload_offset(kMac));
  code.load(BPF_H, kR2, in_frame(2 * sizeof(Mac)));
  code.jump_if_number(kR2, BPF_JEQ, htons(kIpv4Ethertype), "IPv4");
  code.jump_if_number(kR2, BPF_JEQ, htons(kIpv6Ethertype), "IPv6");
  code.jump_if_number(kR2, BPF_JNE, htons(kFabricEthertype), "pass");
  look_up_by(code, kMac, 0, sizeof(Mac));

  code.label("IPv4");  // without options, and not a fragment
  pass_if_shorter(code, payload_offset(kIpv4));
  pass_unless(code, in_ip(0), 0x45);
  pass_unless(code, in_ip(offsetof(iphdr, protocol)), IPPROTO_UDP);
  code.load(BPF_H, kR1, in_ip(offsetof(iphdr, frag_off)));
  code.jump_if_number(kR1, BPF_JSET, htons(IP_MF | IP_OFFMASK), "pass");
  look_up_by(code, kIpv4, kEthernetBytes + offsetof(iphdr, daddr), sizeof(in_addr));

  code.label("IPv6");  // without extension headers
  pass_if_shorter(code, payload_offset(kIpv6));
  pass_unless(code, in_ip(offsetof(ip6_hdr, ip6_nxt)), IPPROTO_UDP);
  look_up_by(code, kIpv6, kEthernetBytes + offsetof(ip6_hdr, ip6_dst), sizeof(in6_addr));

  // A stacked driver hands the program to the devices below it, whose frames our sockets would drop.
  code.label("look up");
  code.load(BPF_W, kR1, {kContext, offsetof(xdp_md, ingress_ifindex)});
  code.jump_if_number(kR1, BPF_JNE, static_cast<int>(interface), "pass");
  code.load(BPF_W, kR1, {kContext, offsetof(xdp_md, rx_queue_index)});
  code.store(BPF_W, in_key(offsetof(EndpointKey, queue)), kR1);
  code.point_to_map(kR1, filter.endpoints.get());
  code.point(kR2, in_key(0));
  code.call(BPF_FUNC_map_lookup_elem);
  code.jump_if_number(kR0, BPF_JEQ, 0, "pass");
  code.swap_bytes_16(kUdpLength);
  code.load(BPF_W, kR1, {kR0, offsetof(EndpointValue, max_udp_bytes)});
  code.jump_if(kUdpLength, BPF_JGT, kR1, "pass");

  // The kernel takes the socket of a dead process out of the map.
  code.point_to_map(kR1, filter.sockets.get());
  code.load(BPF_W, kR2, {kR0, offsetof(EndpointValue, socket)});
  code.compute(BPF_MOV, kR3, XDP_PASS);
  code.call(BPF_FUNC_redirect_map);
  code.jump_if_number(kR0, BPF_JNE, XDP_REDIRECT, "pass");
  code.call(BPF_FUNC_ktime_get_ns);
  code.store(BPF_DW, in_frame(0), kR0);
  code.leave_with(XDP_REDIRECT);

  code.label("pass");
  code.leave_with(XDP_PASS);
  return code.finish();
}

// The kernel wants every byte zero that the command does not use.
struct Attributes {
  Attributes() { std::memset(&fields, 0, sizeof(fields)); }
  int run(bpf_cmd command) { return static_cast<int>(syscall(SYS_bpf, command, &fields, sizeof(fields))); }
  PrivateDescriptor open(bpf_cmd command) {
    return PrivateDescriptor([&] { return run(command); });
  }

  bpf_attr fields;
};

std::uint64_t address_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

PrivateDescriptor make_map(bpf_map_type type, std::uint32_t key_bytes, std::uint32_t value_bytes,
                           std::size_t entries) {
  Attributes map;
  map.fields.map_type = type;
  map.fields.key_size = key_bytes;
  map.fields.value_size = value_bytes;
  map.fields.max_entries = static_cast<std::uint32_t>(entries);
  return map.open(BPF_MAP_CREATE);
}

bool on_element(bpf_cmd command, const PrivateDescriptor& map, const void* key, const void* value = nullptr) {
  Attributes element;
  element.fields.map_fd = map.get();
  element.fields.key = address_of(key);
  element.fields.value = address_of(value);
  return element.run(command) == 0;
}

PrivateDescriptor load_program(const std::vector<bpf_insn>& code) {
  Attributes program;
  program.fields.prog_type = BPF_PROG_TYPE_XDP;
  program.fields.insns = address_of(code.data());
  program.fields.insn_cnt = static_cast<std::uint32_t>(code.size());
  program.fields.license = address_of("Apache-2.0");
  std::string_view("spindrift").copy(program.fields.prog_name, BPF_OBJ_NAME_LEN - 1);
  return program.open(BPF_PROG_LOAD);
}

bool is_taken(int error) { return error == EBUSY || error == EEXIST; }

// Zero, or an errno.
int link_program(Filter& filter, const PrivateDescriptor& program, unsigned interface) {
  Attributes link;
  link.fields.link_create.prog_fd = program.get();
  link.fields.link_create.target_ifindex = interface;
  link.fields.link_create.attach_type = BPF_XDP;
  link.fields.link_create.flags = filter.generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;
  for (RetryTimer retries;;) {
    filter.link = link.open(BPF_LINK_CREATE);
    const int error = filter.link.valid() ? 0 : errno;
    if (!is_taken(error) || !retries.wait()) return error;
  }
}

EndpointKey key_of(const Filter::Entry& entry) {
  return {.host = entry.endpoint.host,
          .queue = entry.queue,
          .port = htons(entry.endpoint.port),
          .type = static_cast<std::uint16_t>(entry.endpoint.type)};
}

std::uint32_t socket_index(const Filter::Entry& entry) {
  return entry.queue * Filter::kSocketsPerQueue + entry.seat;
}

// Gives `filter` its maps, and returns the program that uses them.
Result<PrivateDescriptor> load(Filter& filter, unsigned interface, std::size_t queues) {
  const std::size_t entries = queues * Filter::kSocketsPerQueue;
  filter.endpoints = make_map(BPF_MAP_TYPE_HASH, sizeof(EndpointKey), sizeof(EndpointValue), entries);
  filter.sockets = make_map(BPF_MAP_TYPE_XSKMAP, sizeof(std::uint32_t), sizeof(int), entries);
  if (!filter.endpoints.valid() || !filter.sockets.valid()) {
    return fail(
        fmt::format("cannot make a BPF map: {}; CAP_BPF must hold outside any user namespace, and no "
                    "sandbox may forbid bpf()",
                    describe_errno(errno)));
  }
  PrivateDescriptor program = load_program(write_program(filter, interface));
  if (program.valid()) return program;
  return fail(
      fmt::format("the kernel refuses our XDP program: {}; it needs Linux 5.14, and on older kernels "
                  "than 6.6 CAP_PERFMON too",
                  describe_errno(errno)));
}

// A bond would accept the program, but has no queues that a socket could receive from.
bool is_bond(const Interface& interface) { return interface.driver == "bonding"; }

std::string explain_refusal(const Interface& interface, int error) {
  if (is_bond(interface)) return "a bond has no AF_XDP of its own";
  if (interface.mtu > 1500)
    return fmt::format("its driver refuses XDP at an MTU of {} ({})", interface.mtu, describe_errno(error));
  if (error == EOPNOTSUPP) return "its driver has no XDP";
  return fmt::format(
      "its driver refuses XDP ({0}), as some do with LRO on (`ethtool -K {1} lro off`) or with over half of "
      "their channels in use (`ethtool -L {1}`)",
      describe_errno(error), interface.name);
}

}  // namespace

Result<> Filter::check_kernel() {
  Filter trial;
  return load(trial, 0, 1).map([](const PrivateDescriptor& /*program*/) {});
}

Result<Filter> Filter::attach(const Interface& interface, std::size_t queues, XdpMode mode,
                              std::string& note) {
  Filter filter{.generic = mode == XdpMode::kGeneric};
  const auto program = load(filter, interface.index, queues);
  if (!program) return tl::unexpected(program.error());

  int error =
      is_bond(interface) && !filter.generic ? EOPNOTSUPP : link_program(filter, *program, interface.index);
  if (error != 0 && !is_taken(error) && !filter.generic) {
    note = explain_refusal(interface, error);
    if (mode != XdpMode::kAuto)
      return fail(fmt::format("{}: {}; unset FI_SPINDRIFT_XDP_MODE for generic mode", interface.name, note));
    filter.generic = true;
    error = link_program(filter, *program, interface.index);
  }
  if (error == 0) return filter;
  if (!is_taken(error))
    return fail(fmt::format("cannot attach an XDP program to {}: {}", interface.name, describe_errno(error)));
  return fail(
      fmt::format("{0} has another XDP program (see `ip link show {0}`); remove it, or choose another "
                  "interface with FI_SPINDRIFT_IFACE",
                  interface.name));
}

Result<> Filter::add(const Entry& entry, int socket, std::size_t max_packet_bytes) const {
  const EndpointKey key = key_of(entry);
  const EndpointValue value{socket_index(entry), static_cast<std::uint32_t>(kUdpBytes + max_packet_bytes)};
  if (on_element(BPF_MAP_UPDATE_ELEM, sockets, &value.socket, &socket) &&
      on_element(BPF_MAP_UPDATE_ELEM, endpoints, &key, &value)) {
    return {};
  }
  return fail("cannot give a socket to the XDP program: " + describe_errno(errno));
}

void Filter::remove(const Entry& entry) const {
  const EndpointKey key = key_of(entry);
  const std::uint32_t index = socket_index(entry);
  on_element(BPF_MAP_DELETE_ELEM, endpoints, &key);
  on_element(BPF_MAP_DELETE_ELEM, sockets, &index);
}

void Filter::clear_queue(std::uint32_t queue) const {
  std::vector<EndpointKey> stale;
  EndpointKey key;
  for (const void* last = nullptr; on_element(BPF_MAP_GET_NEXT_KEY, endpoints, last, &key); last = &key) {
    if (key.queue == queue) stale.push_back(key);
  }
  for (const EndpointKey& each : stale) on_element(BPF_MAP_DELETE_ELEM, endpoints, &each);
}

}  // namespace spindrift::io::xdp
