#include "io/xdp/frame.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <cstring>

#include "base/prefetch.h"
#include "io/udp/socket.h"

namespace spindrift::io::xdp {
namespace {

constexpr std::uint8_t kHopLimit = 64;
constexpr std::size_t kShortestFrameBytes = 60;
constexpr std::size_t kBulkPieceBytes = 1024;
constexpr std::uint16_t kAllOnes = 0xffff;

template <typename Value>
Value load(const std::byte* at) {
  Value value;
  std::memcpy(&value, at, sizeof(value));
  return value;
}

template <typename Value>
void store(std::byte* at, const Value& value) {
  std::memcpy(at, &value, sizeof(value));
}

std::uint16_t big_endian(std::size_t number) { return htons(static_cast<std::uint16_t>(number)); }

// The Internet's ones' complement sum, which comes out right in either byte order and at any word width.
std::uint16_t sum_of(const std::byte* at, std::size_t bytes, std::uint64_t sum = 0) {
  using Words [[gnu::vector_size(16)]] = std::uint64_t;
  Words low{};
  Words high{};
  for (; bytes >= sizeof(Words); at += sizeof(Words), bytes -= sizeof(Words)) {
    const auto words = load<Words>(at);
    low += words & UINT32_MAX;
    high += words >> 32;
  }
  sum += low[0] + low[1] + high[0] + high[1];
  for (; bytes >= 2; at += 2, bytes -= 2) sum += load<std::uint16_t>(at);
  if (bytes > 0) sum += load<std::uint8_t>(at);
  while (sum > kAllOnes) sum = (sum & kAllOnes) + (sum >> 16);
  return static_cast<std::uint16_t>(sum);
}

// In both IP headers the two addresses come last. A fabric-only frame has none.
std::uint16_t pseudo_header_sum(Locator::Type type, const std::byte* udp, std::size_t udp_bytes) {
  std::size_t address_bytes = type == Locator::Type::kIpv4 ? 8 : 32;
  if (type == Locator::Type::kMac) address_bytes = 0;
  return sum_of(udp - address_bytes, address_bytes, big_endian(IPPROTO_UDP) + big_endian(udp_bytes));
}

// The next packet of a long message starts where this one ends.
void prefetch_sequel(const iovec& piece) {
  prefetch(static_cast<const std::byte*>(piece.iov_base) + piece.iov_len, piece.iov_len);
}

void write_ipv4(const FrameAddresses& addresses, std::size_t udp_bytes, std::byte* at) {
  iphdr header{.ihl = 5,
               .version = 4,
               .tos = traffic_class_byte(addresses.dscp),
               .tot_len = big_endian(sizeof(iphdr) + udp_bytes),
               .frag_off = big_endian(IP_DF),
               .ttl = kHopLimit,
               .protocol = IPPROTO_UDP};
  std::memcpy(&header.saddr, addresses.source.host.data(), sizeof(header.saddr));
  std::memcpy(&header.daddr, addresses.destination.host.data(), sizeof(header.daddr));
  store(at, header);
  store(at + offsetof(iphdr, check), static_cast<std::uint16_t>(~sum_of(at, sizeof(header))));
}

// Some switches hash the flow label instead of the ports.
void write_ipv6(const FrameAddresses& addresses, std::size_t udp_bytes, std::byte* at) {
  ip6_hdr header{};
  header.ip6_flow = htonl(6U << 28 | traffic_class_byte(addresses.dscp) << 20 | addresses.source.port);
  header.ip6_plen = big_endian(udp_bytes);
  header.ip6_nxt = IPPROTO_UDP;
  header.ip6_hlim = kHopLimit;
  std::memcpy(&header.ip6_src, addresses.source.host.data(), sizeof(header.ip6_src));
  std::memcpy(&header.ip6_dst, addresses.destination.host.data(), sizeof(header.ip6_dst));
  store(at, header);
}

}  // namespace

std::size_t write_frame(const FrameAddresses& addresses, std::span<const iovec> pieces, std::byte* frame) {
  const Locator::Type type = addresses.source.type;
  std::byte* const udp = frame + udp_offset(type);
  std::size_t udp_bytes = kUdpBytes;
  for (const iovec& piece : pieces) {
    std::memcpy(udp + udp_bytes, piece.iov_base, piece.iov_len);
    udp_bytes += piece.iov_len;
  }

  if (!pieces.empty() && pieces.back().iov_len >= kBulkPieceBytes) prefetch_sequel(pieces.back());

  std::uint16_t ethertype = kFabricEthertype;
  if (type == Locator::Type::kIpv4) {
    ethertype = kIpv4Ethertype;
    write_ipv4(addresses, udp_bytes, frame + kEthernetBytes);
  } else if (type == Locator::Type::kIpv6) {
    ethertype = kIpv6Ethertype;
    write_ipv6(addresses, udp_bytes, frame + kEthernetBytes);
  }
  store(frame, addresses.next_hop);
  store(frame + sizeof(Mac), addresses.own_mac);
  store(frame + 2 * sizeof(Mac), big_endian(ethertype));

  store(udp, std::array{big_endian(addresses.source.port), big_endian(addresses.destination.port),
                        big_endian(udp_bytes), std::uint16_t{0}});
  const auto checksum =
      static_cast<std::uint16_t>(~sum_of(udp, udp_bytes, pseudo_header_sum(type, udp, udp_bytes)));
  store(udp + offsetof(udphdr, check), checksum == 0 ? kAllOnes : checksum);

  const std::size_t bytes = udp_offset(type) + udp_bytes;
  if (bytes >= kShortestFrameBytes) return bytes;
  std::memset(frame + bytes, 0, kShortestFrameBytes - bytes);
  return kShortestFrameBytes;
}

std::optional<Datagram> read_frame(Locator::Type type, ByteView frame) {
  if (frame.size() < payload_offset(type)) return std::nullopt;
  const std::byte* const ip = frame.data() + kEthernetBytes;
  const std::byte* const udp = frame.data() + udp_offset(type);
  const auto header = load<udphdr>(udp);
  const std::size_t udp_bytes = ntohs(header.len);
  if (udp_bytes < kUdpBytes || udp_offset(type) + udp_bytes > frame.size()) return std::nullopt;

  std::uint32_t traffic_class = 0;
  if (type == Locator::Type::kIpv4) {
    if (sum_of(ip, sizeof(iphdr)) != kAllOnes) return std::nullopt;
    traffic_class = load<iphdr>(ip).tos;
  } else if (type == Locator::Type::kIpv6) {
    traffic_class = ntohl(load<std::uint32_t>(ip)) >> 20;
  }

  // A kernel that leaves the checksum to the NIC puts the pseudo-header's sum in its place. From a container
  // or virtual machine of this host, the packet arrives like that.
  const std::uint16_t pseudo_sum = pseudo_header_sum(type, udp, udp_bytes);
  const bool unsummed = header.check == pseudo_sum || (header.check == 0 && type == Locator::Type::kIpv4);
  if (!unsummed && sum_of(udp, udp_bytes, pseudo_sum) != kAllOnes) return std::nullopt;
  return Datagram{.bytes = {udp + kUdpBytes, udp_bytes - kUdpBytes},
                  .marked = IPTOS_ECN(traffic_class) == IPTOS_ECN_CE};
}

}  // namespace spindrift::io::xdp
