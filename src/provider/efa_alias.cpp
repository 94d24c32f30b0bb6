// A library of its own, which only `spindrift run` puts on libfabric's path. It registers a provider named
// "efa" and passes every call on to Spindrift's, for scripts and programs that ask for EFA by name.

#include <dlfcn.h>
#include <rdma/providers/fi_prov.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr const char* kEfa = "efa";

fi_provider* real_provider = nullptr;

bool is_efa(const char* name) { return name != nullptr && strcasecmp(name, kEfa) == 0; }

// Whether the job's script has replaced a list of providers that `spindrift run` had set.
bool environment_wants_efa() {
  constexpr std::array kLists = {"FI_PROVIDER", "OMPI_MCA_opal_common_ofi_provider_include",
                                 "OMPI_MCA_mtl_ofi_provider_include", "OMPI_MCA_btl_ofi_provider_include"};
  return std::ranges::any_of(kLists, [](const char* variable) {
    const char* list = std::getenv(variable);
    return list != nullptr && *list != '^' && strcasestr(list, kEfa) != nullptr &&
           strcasestr(list, "spindrift") == nullptr;
  });
}

// Open MPI tries EFA by name before any other provider that its list allows, with these hints.
bool is_open_mpi_looking_around(const fi_info& hints) {
  constexpr std::uint64_t kItsCaps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV;
  return (hints.caps & ~FI_HMEM) == kItsCaps && hints.tx_attr != nullptr &&
         hints.tx_attr->op_flags == FI_COMPLETION && hints.rx_attr != nullptr &&
         hints.rx_attr->op_flags == FI_COMPLETION;
}

bool program_wants_efa(const fi_info* hints) {
  return hints != nullptr && hints->fabric_attr != nullptr &&
         (is_efa(hints->fabric_attr->prov_name) || is_efa(hints->fabric_attr->name)) &&
         !is_open_mpi_looking_around(*hints);
}

// One line for the job, and not one for each rank.
void say_so() {
  static std::atomic_flag said;
  constexpr std::array kRanks = {"PMIX_RANK", "PMI_RANK", "RANK", "SLURM_PROCID"};
  const auto* const known =
      std::ranges::find_if(kRanks, [](const char* name) { return std::getenv(name) != nullptr; });
  if ((known == kRanks.end() || std::strcmp(std::getenv(*known), "0") == 0) && !said.test_and_set())
    std::fputs("spindrift: the job asks for the provider efa, and gets Spindrift in its place\n", stderr);
}

// Unasked it stays silent, since libfabric would list it ahead of Spindrift's own name.
int alias_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                  const fi_info* hints, fi_info** list) {
  if (!environment_wants_efa() && !program_wants_efa(hints)) return -FI_ENODATA;
  // Our fabrics are named after their subnets.
  fi_info any_fabric{};
  fi_fabric_attr unnamed{};
  if (hints != nullptr && hints->fabric_attr != nullptr && is_efa(hints->fabric_attr->name)) {
    any_fabric = *hints;
    unnamed = *hints->fabric_attr;
    unnamed.name = nullptr;
    any_fabric.fabric_attr = &unnamed;
    hints = &any_fabric;
  }
  const int result = real_provider->getinfo(version, node, service, flags, hints, list);
  if (result == 0) say_so();
  return result;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  void* library = dlopen("$ORIGIN/../libspindrift-fi.so", RTLD_NOW | RTLD_LOCAL);
  const auto initialise =
      library == nullptr ? nullptr : reinterpret_cast<fi_provider* (*)()>(dlsym(library, "fi_prov_ini"));
  if (initialise == nullptr)
    std::fprintf(stderr, "spindrift: cannot stand in for the provider efa: %s\n", dlerror());
  real_provider = initialise == nullptr ? nullptr : initialise();
  if (real_provider == nullptr) return nullptr;
  // Of two providers with one name, libfabric keeps that of the higher version.
  static fi_provider alias = {.version = FI_VERSION(9999, 0),
                              .fi_version = real_provider->fi_version,
                              .name = kEfa,
                              .getinfo = alias_getinfo,
                              .fabric = real_provider->fabric,
                              .cleanup = real_provider->cleanup};
  return &alias;
}
