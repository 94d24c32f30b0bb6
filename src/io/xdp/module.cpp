// What the provider finds when it loads the module.

#include "io/xdp/data_path.h"
#include "io/xdp/device.h"
#include "io/xdp/privileges.h"

extern "C" __attribute__((visibility("default")))
const spindrift::io::BypassModule spindrift_bypass_module = {
    .version = SPINDRIFT_VERSION,
    .check_host = spindrift::io::xdp::check_host,
    .receive_queues =
        [](const spindrift::io::Interface& interface) {
          return spindrift::io::xdp::Device(interface.name).queues().receiving;
        },
    .open = spindrift::io::xdp::open_data_path};
