#include "sim/input/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace spindrift::sim {
namespace {

constexpr std::size_t kMaxFileBytes = 512 << 20;

// Outside the basic plane there is nothing that an input needs.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t index = 0; index + 1 < bytes.size(); index += 2) {
    const unsigned code = static_cast<unsigned char>(bytes[index + (big_endian ? 0 : 1)]) << 8 |
                          static_cast<unsigned char>(bytes[index + (big_endian ? 1 : 0)]);
    if (code < 0x80 || (code >= 0xd800 && code < 0xe000)) {
      text += code < 0x80 ? static_cast<char>(code) : '?';
      continue;
    }
    if (code >= 0x800) text += static_cast<char>(0xe0 | code >> 12);
    text += static_cast<char>(code >= 0x800 ? 0x80 | (code >> 6 & 0x3f) : 0xc0 | code >> 6);
    text += static_cast<char>(0x80 | (code & 0x3f));
  }
  return text;
}

std::string read_bytes(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > kMaxFileBytes) throw InputError(path, "the file is larger than the limit of 512 MiB");
  }
  if (!file || std::ferror(file.get()) != 0)
    throw InputError(path, fmt::format("cannot read it: {}", std::strerror(errno)));
  return bytes;
}

}  // namespace

InputError::InputError(std::string_view origin, std::string_view cause)
    : std::runtime_error(origin.empty() ? std::string(cause) : fmt::format("{}: {}", origin, cause)) {}

std::string read_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string bytes = read_bytes(path);
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(bytes, bytes[0] == '\xfe');
  if (bytes.find('\0') != std::string::npos) throw InputError(path, "this is not a text file");

  std::string text;
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(1)) {
    if (rest[0] == kByteOrderMark[0] && rest.starts_with(kByteOrderMark)) {
      rest.remove_prefix(2);
    } else if (rest[0] == kNoBreakSpace[0] && rest.starts_with(kNoBreakSpace)) {
      rest.remove_prefix(1);
      text += ' ';
    } else if (rest[0] != '\r') {
      text += rest[0];
    } else if (!rest.starts_with("\r\n")) {
      text += '\n';
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  return lower;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (const std::string_view piece = trimmed(text.substr(start, end - start)); !piece.empty())
      pieces.push_back(piece);
    start = end + 1;
  }
  return pieces;
}

std::string shown(std::string_view text) {
  constexpr std::size_t kMostShown = 60;
  std::string safe(text.substr(0, kMostShown));
  std::ranges::replace_if(
      safe, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return fmt::format("'{}{}'", safe, text.size() > kMostShown ? "..." : "");
}

LineReader::LineReader(const std::string& path, std::string_view separators)
    : path_(path), separators_(separators), text_(lower_case(read_text(path))) {}

bool LineReader::next() {
  words_.clear();
  while (words_.empty() && position_ < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(position_);
    const std::string_view line = rest.substr(0, rest.find('\n'));
    words_ = split_at(line.substr(0, line.find('#')), separators_);
    position_ += line.size() + 1;
    ++line_;
  }
  return !words_.empty();
}

std::string LineReader::origin_of(std::size_t line) const { return fmt::format("{}:{}", path_, line); }

}  // namespace spindrift::sim
