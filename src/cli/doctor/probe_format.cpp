#include "cli/doctor/probe_format.h"

#include "cli/system/terminal.h"
#include "wire/packet.h"

namespace spindrift::cli::doctor {

std::optional<Header> header_of(ByteView message) {
  ByteReader reader(message);
  const auto header = reader.read<Header>();
  const bool is_ours = reader.ok() && header.magic == Header::kMagic && header.rail < Locators::kMost &&
                       header.path < kMostPaths;
  return is_ours ? std::optional(header) : std::nullopt;
}

void store(std::string_view text, std::span<char> field) { text.copy(field.data(), field.size()); }

std::string text_of(std::span<const char> field) {
  return printable({field.data(), strnlen(field.data(), field.size())});
}

unsigned header_bytes(const Locator& locator) { return locator.type == Locator::Type::kIpv4 ? 28 : 48; }

unsigned least_mtu(const Locator& locator) { return wire::kMinPacketBytes + header_bytes(locator); }

}  // namespace spindrift::cli::doctor
