#include "crypto/key_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "base/file_descriptor.h"

namespace spindrift::crypto {
namespace {

constexpr std::string_view kKeyMark = "spindrift-key-";
constexpr std::string_view kKeyFormat = "1";
constexpr std::string_view kBlanks = " \t\r\n";

tl::unexpected<Error> last_error() { return fail(std::generic_category().message(errno)); }

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kBlanks));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

Result<Secret> parse_key(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const std::string_view mark = take_word(text);
  if (!mark.starts_with(kKeyMark)) return fail("not a Spindrift key file");
  if (mark.substr(kKeyMark.size()) != kKeyFormat) return fail("a key format that this build does not know");

  const std::string_view digits = take_word(text);
  Secret secret{};
  bool whole = digits.size() == 2 * secret.size() && take_word(text).empty();
  for (std::size_t index = 0; whole && index < secret.size(); ++index) {
    const char* pair = &digits[2 * index];
    whole = std::from_chars(pair, pair + 2, secret[index], 16).ptr == pair + 2;
  }
  if (!whole) return fail("the key is damaged: it must be 64 hexadecimal digits");
  return secret;
}

Result<Secret> read_key_file(const std::string& path) {
  // Opening a pipe would wait for its writer.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file.valid() || fstat(file.get(), &status) != 0) return last_error();
  if (!S_ISREG(status.st_mode)) return fail("not a regular file");
  if ((status.st_mode & S_IROTH) != 0) return fail("every user can read it (chmod 600)");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return fail("other users can change it (chmod 600)");

  std::array<char, 1024> text{};
  const ssize_t bytes = read(file.get(), text.data(), text.size());
  if (bytes < 0) return last_error();
  Result<Secret> secret = parse_key({text.data(), static_cast<std::size_t>(bytes)});
  explicit_bzero(text.data(), text.size());
  return secret;
}

Result<> create_key_file(const std::string& path) {
  Secret secret{};
  if (getrandom(secret.data(), secret.size(), 0) != std::ssize(secret)) return last_error();
  const std::string line = fmt::format("{}{} {:02x}\n", kKeyMark, kKeyFormat, fmt::join(secret, ""));
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.valid()) return last_error();
  errno = ENOSPC;  // the cause of a short write
  if (write(file.get(), line.data(), line.size()) == std::ssize(line) && fsync(file.get()) == 0) return {};
  const tl::unexpected<Error> error = last_error();
  unlink(path.c_str());
  return error;
}

}  // namespace spindrift::crypto
