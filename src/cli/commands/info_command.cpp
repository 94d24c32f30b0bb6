#include "cli/commands/commands.h"

namespace spindrift::cli {

void add_info_command(CLI::App& /*app*/, Action& /*action*/) {}

}  // namespace spindrift::cli
