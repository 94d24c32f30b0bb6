#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace spindrift::cli {

using Path = std::filesystem::path;

// "WHAT: the text of errno".
tl::unexpected<Error> fail_with_errno(std::string_view what);

Result<std::string> read_file(const Path& path);
Result<> write_file(const Path& path, std::string_view text);

// Sorted; empty when the folder cannot be read.
std::vector<Path> list_folder(const Path& folder);

}  // namespace spindrift::cli
