// What libfabric finds when it loads us.

#include <fmt/format.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <string>

#include "provider/basic_endpoint.h"
#include "provider/fabric.h"
#include "provider/info.h"
#include "provider/object.h"
#include "provider/supervised_job.h"
#include "runtime/log.h"
#include "runtime/settings_table.h"

namespace spindrift::provider {
namespace {

int provider_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                     const fi_info* hints, fi_info** list) {
  return guarded<int>([&] { return get_info(version, node, service, flags, hints, list); });
}

int provider_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** opened, void* context) {
  return guarded<int>([&] { return hand_out(std::make_unique<Fabric>(context), opened); });
}

void provider_cleanup() {
  guarded<int>([] {
    BasicEndpoint::shut_down_all();
    return 0;
  });
  runtime::set_inform_handler(nullptr);  // libfabric's log goes next
}

fi_provider descriptor = {.version = FI_VERSION(SPINDRIFT_VERSION_MAJOR, SPINDRIFT_VERSION_MINOR),
                          .name = "spindrift",
                          .getinfo = provider_getinfo,
                          .fabric = provider_fabric,
                          .cleanup = provider_cleanup};

void write_to_log(std::string_view message) {
  if (fi_log_enabled(&descriptor, FI_LOG_INFO, FI_LOG_CORE) == 0) return;
  fi_log(&descriptor, FI_LOG_INFO, FI_LOG_CORE, "spindrift", 0, "%.*s\n", static_cast<int>(message.size()),
         message.data());
}

// For `fi_info -e`. libfabric adds the prefix.
void register_settings() {
  for (const runtime::SettingSpec& spec : runtime::setting_specs()) {
    if (!spec.name.starts_with(runtime::kSettingPrefix)) continue;
    const std::string name(spec.name.substr(runtime::kSettingPrefix.size()));
    const std::string help = fmt::format("{} (accepted: {}; default: {})", spec.help, spec.accepted,
                                         spec.default_value.empty() ? "unset" : spec.default_value);
    fi_param_define(&descriptor, name.c_str(), FI_PARAM_STRING, "%s", help.c_str());
  }
}

fi_provider* initialise() {
  // libfabric skips a provider whose version is below the application's, and ours serves them all.
  descriptor.fi_version = fi_version();
  runtime::set_inform_handler(write_to_log);
  register_settings();
#ifndef __OPTIMIZE__
  runtime::inform(
      "this provider was built without optimisation");  // `spindrift doctor` looks for these words
#endif
  warn_if_hidden_from_job();
  return &descriptor;
}

}  // namespace
}  // namespace spindrift::provider

extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  // The library that answers to the name "efa" calls this too.
  static fi_provider* const provider =
      spindrift::provider::guarded<fi_provider*>(spindrift::provider::initialise);
  return provider;
}
