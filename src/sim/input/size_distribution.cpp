#include <fmt/format.h>

#include <algorithm>

#include "sim/chance.h"
#include "sim/input/files.h"

namespace spindrift::sim {

SizeDistribution read_size_distribution(const std::string& path) {
  SizeDistribution sizes;
  Value share;
  for (LineReader lines(path, " \t,;"); lines.next();) {
    const auto& words = lines.words();
    const bool is_heading = std::ranges::none_of(words, [](std::string_view word) {
      return word.find_first_of("0123456789") != std::string_view::npos;
    });
    if (is_heading && sizes.points.empty()) continue;
    if (words.size() != 2)
      throw InputError(lines.origin(),
                       "expected two numbers: a size in bytes, and the share of flows up to it");

    const Value size{"size", std::string(words[0]), lines.origin()};
    share = {"share", std::string(words[1].substr(0, words[1].size() - words[1].ends_with('%'))),
             lines.origin()};
    const SizeDistribution::Point point{size.number(0, kMaxFlowBytes), share.number(0, 100)};
    if (!sizes.points.empty()) {
      if (point.bytes < sizes.points.back().bytes) size.refuse("it is less than the one before");
      if (point.share < sizes.points.back().share) share.refuse("it is less than the one before");
    }
    sizes.points.push_back(point);
  }
  if (sizes.points.empty()) throw InputError(path, "the file has no sizes");
  const double total = sizes.points.back().share;
  if (std::abs(total - 1) > 1e-6 && std::abs(total - 100) > 1e-4) share.refuse("the last must be 1 or 100");
  for (SizeDistribution::Point& point : sizes.points) point.share /= total;
  return sizes;
}

}  // namespace spindrift::sim
