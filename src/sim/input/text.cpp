#include "sim/input/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

namespace spindrift::sim {
namespace {

constexpr std::size_t kMaxFileBytes = 512 << 20;

// The byte-order mark tells iconv which half of a unit comes first.
std::string from_utf16(std::string bytes, const std::string& path) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1))
    throw InputError(path, "this system cannot decode UTF-16: save the file as UTF-8");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0)
    throw InputError(path, fmt::format("it is not valid UTF-16 from byte {}", bytes.size() - unread));
  text.resize(text.size() - room);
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
    : InputError(std::vector{origin.empty() ? std::string(cause) : fmt::format("{}: {}", origin, cause)}) {}

InputError::InputError(std::vector<std::string> defects)
    : std::runtime_error(fmt::to_string(fmt::join(defects, "\n"))), defects_(std::move(defects)) {}

void Defects::add(const InputError& error) {
  constexpr std::size_t kMostShown = 20;
  for (const std::string& defect : error.defects()) {
    if (std::ranges::count(found_, defect) == 0) found_.push_back(defect);
  }
  if (found_.size() >= kMostShown) throw_if_any();
}

void Defects::throw_if_any() const {
  if (!found_.empty()) throw InputError(found_);
}

std::string read_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string bytes = read_bytes(path);
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(std::move(bytes), path);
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
