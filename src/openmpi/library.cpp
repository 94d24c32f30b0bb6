#include "openmpi/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace spindrift::openmpi {
namespace {

constexpr const char* kAddressKey = "btl.spindrift";

// After its last session 5.0 closes every component, and the next one opens another endpoint. PMIx would
// still answer with the first address, so each start has its own key. A job's ranks all start together.
int starts = 0;

std::string key_of_this_start() { return kAddressKey + std::to_string(starts); }

bool has_size(const char* class_name, std::size_t bytes) {
  const auto* const type = find<Class>(class_name);
  return type != nullptr && type->object_bytes == bytes;
}

std::vector<std::uint8_t> get_from_opal(const Process& process) {
  OpalValue* value = nullptr;
  if (find<OpalPmix>("opal_pmix")->get(&process.name, kAddressKey, nullptr, &value) != kSuccess ||
      value == nullptr)
    return {};
  std::vector<std::uint8_t> address(value->bytes, value->bytes + value->size);
  if (Object& object = value->item.object; --object.references == 0) {
    for (const Class::Method* destroy = object.type->destructors; *destroy != nullptr; ++destroy)
      (*destroy)(value);
    std::free(value);
  }
  return address;
}

std::vector<std::uint8_t> get_from_pmix(const Process& process) {
  static auto* const name_job = find<int(char*, std::uint32_t)>("opal_pmix_convert_jobid");
  static auto* const get =
      find<int(const PmixProcess*, const char*, void*, std::size_t, PmixValue**)>("PMIx_Get");
  static auto* const find_self = find<const Process*()>("opal_proc_local_get");
  const std::string key = process.name.job == find_self()->name.job ? key_of_this_start() : kAddressKey;
  PmixProcess owner{.rank = process.name.rank};
  PmixValue* value = nullptr;
  if (name_job(owner.job.data(), process.name.job) != kSuccess ||
      get(&owner, key.c_str(), nullptr, 0, &value) != kSuccess || value == nullptr)
    return {};
  std::vector<std::uint8_t> address(value->bytes, value->bytes + value->size);
  std::free(value->bytes);
  std::free(value);
  return address;
}

}  // namespace

void* find_symbol(const char* name) {
  // A program's own copy of a variable replaces the library's.
  if (void* const global = dlsym(RTLD_DEFAULT, name)) return global;
  // Python keeps the library out of the global scope.
  void* const library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* const symbol = dlsym(library, name);
  dlclose(library);
  return symbol;
}

Release find_release() {
  std::array<char, 256> text{};  // MPI_MAX_LIBRARY_VERSION_STRING
  int length = 0;
  // Another MPI has no such class, and a longer text.
  if (find_symbol("ompi_communicator_t_class") != nullptr)
    find<int(char*, int*)>("PMPI_Get_library_version")(text.data(), &length);
  Release release;
  const int numbers =
      std::sscanf(text.data(), "Open MPI v%4d.%4d.%4d", &release.major, &release.minor, &release.patch);
  return numbers == 3 ? release : Release();
}

bool Library::suits_our_btl() const {
  if (handlers == nullptr || pack == nullptr || set_bit == nullptr ||
      !has_size("opal_list_item_t_class", sizeof(ListItem)) ||
      !has_size("mca_btl_base_descriptor_t_class", sizeof(Descriptor)))
    return false;
  if (release.is_4_1()) return has_size("opal_value_t_class", sizeof(OpalValue));
  return release.is_5_0() && std::ranges::all_of(std::array{"opal_pmix_convert_jobid", "opal_proc_local_get",
                                                            "PMIx_Get", "PMIx_Put"},
                                                 find_symbol);
}

bool Library::hides_gpu_memory() const {
  const auto* const accelerator = find<Component>("opal_accelerator_base_selected_component");
  return release.is_5_0() && (accelerator == nullptr || std::string_view(accelerator->name.data()) != "null");
}

bool Library::publish_address(std::vector<std::uint8_t> address) const {
  if (release.is_4_1()) {
    OpalValue value{.key = kAddressKey,
                    .type = OpalValue::kBytes,
                    .size = static_cast<std::int32_t>(address.size()),
                    .bytes = address.data()};
    return find<OpalPmix>("opal_pmix")->put(kGlobalScope, &value) == kSuccess;
  }
  PmixValue value{.type = PmixValue::kBytes, .bytes = address.data(), .size = address.size()};
  auto* const put = find<int(std::uint8_t, const char*, PmixValue*)>("PMIx_Put");
  ++starts;
  return put(kGlobalScope, kAddressKey, &value) == kSuccess &&
         put(kGlobalScope, key_of_this_start().c_str(), &value) == kSuccess;
}

std::vector<std::uint8_t> Library::address_of(const Process& process) const {
  return release.is_4_1() ? get_from_opal(process) : get_from_pmix(process);
}

}  // namespace spindrift::openmpi
