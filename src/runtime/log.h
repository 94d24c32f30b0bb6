#pragma once

#include <string_view>

namespace spindrift::runtime {

// One line on standard error, whatever the log level: for what the user has to know.
void warn(std::string_view message);

// Detail for whoever asked for it. Dropped until a handler is set.
void inform(std::string_view message);
void set_inform_handler(void (*handler)(std::string_view message));

}  // namespace spindrift::runtime
