// What the provider finds when it loads the module.

#include "io/xdp/data_path.h"
#include "io/xdp/nic.h"
#include "io/xdp/privileges.h"

extern "C" __attribute__((visibility("default")))
const spindrift::io::BypassModule spindrift_bypass_module = {
    .version = SPINDRIFT_VERSION,
    .check_host =
        [] { return spindrift::io::xdp::check_host().and_then(spindrift::io::xdp::Filter::check_kernel); },
    .survey = spindrift::io::xdp::Nic::survey,
    .open = spindrift::io::xdp::open_data_path};
