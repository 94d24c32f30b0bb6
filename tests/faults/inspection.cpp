#include "faults/inspection.h"

#include <malloc.h>

#include <filesystem>
#include <fstream>

#include "wire/address_format.h"

extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(readability-*)

namespace spindrift::test {

Address decode(const Name& name) { return wire::decode_address(name).value(); }

Name moved(const Name& name, const Locator& place) {
  Address address = decode(name);
  address.locators = {place};
  return wire::encode_address(address);
}

std::int64_t heap_bytes() {
  if (kSanitized) return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
  const auto heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

Scratch::Scratch() : folder_(testing::TempDir() + "spindrift-XXXXXX") {
  must(mkdtemp(folder_.data()) == nullptr ? -errno : 0);
  setenv("FI_SPINDRIFT_STATS_DIR", folder_.c_str(), 1);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::uint64_t Scratch::counter(const Name& endpoint, std::string_view name) const {
  const std::string field = '"' + std::string(name) + "\": ";
  for (const auto& file : std::filesystem::directory_iterator(folder_)) {
    std::string text;
    std::getline(std::ifstream(file.path()), text, '\0');
    if (text.find(to_string(decode(endpoint).locators[0]) + '"') == std::string::npos) continue;
    return std::stoull(text.substr(text.find(field)).substr(field.size()));
  }
  throw std::runtime_error("the endpoint left no counters");
}

void Scratch::use_key(char digit) const {
  const std::string path = folder_ + "/key-" + digit;
  std::ofstream(path) << "spindrift-key-1 " << std::string(64, digit) << '\n';
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  setenv("FI_SPINDRIFT_KEY_FILE", path.c_str(), 1);
}

}  // namespace spindrift::test
