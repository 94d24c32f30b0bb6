#include "cli/top/top.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "cli/report/destinations.h"
#include "cli/system/process.h"
#include "cli/system/terminal.h"
#include "cli/top/cluster_watcher.h"
#include "cli/top/formats.h"
#include "cli/top/screen.h"
#include "cli/top/view.h"
#include "cli/top/watcher.h"
#include "io/clock.h"

namespace spindrift::cli::top {
namespace {

constexpr Nanos kFirstIntervalNs = 250 * kMillisecond;

// Takes the next readings, one for each host.
using Reader = std::function<std::vector<Readings>()>;

SortOrder order_of(const Options& options) {
  return static_cast<SortOrder>(std::ranges::find(order_names(), options.order) - order_names().begin());
}

Nanos interval_of(const Options& options) { return static_cast<Nanos>(options.interval_s * kSecond); }

class LiveView {
 public:
  LiveView(const Options& options, Reader read)
      : read_(std::move(read)), interval_ns_(interval_of(options)), order_(order_of(options)) {}

  void run() {
    for (Nanos pause_ns = std::min(interval_ns_, kFirstIntervalNs);; pause_ns = interval_ns_) {
      const Nanos next_at = io::now() + pause_ns;
      readings_ = read_();
      for (auto event = Screen::Event::kRedraw; event != Screen::Event::kTimeUp;
           event = screen_.wait_until(next_at)) {
        if (event == Screen::Event::kQuit) return;
        handle(event);
        draw();
      }
    }
  }

 private:
  void handle(Screen::Event event) {
    using enum Screen::Event;
    if (event == kSort)
      order_ = static_cast<SortOrder>((static_cast<std::size_t>(order_) + 1) % order_names().size());
    const std::size_t step = event == kPageUp || event == kPageDown ? page_rows_ : 1;
    if (event == kDown || event == kPageDown) first_row_ += step;
    if (event == kUp || event == kPageUp) first_row_ -= std::min(step, first_row_);
  }

  void draw() {
    const Screen::Size size = Screen::size();
    const View view = draw_view(readings_, order_, size.columns);
    page_rows_ = std::min(view.rows.size(), size.rows - std::min(size.rows, view.head.size() + 1));
    first_row_ = std::min(first_row_, view.rows.size() - page_rows_);
    Words lines = view.head;
    for (std::size_t row = 0; row < page_rows_; ++row) lines.push_back(view.rows[first_row_ + row]);
    lines.resize(size.rows - 1);
    std::string help =
        fmt::format("q quit   s sort (by {})   ", order_names()[static_cast<std::size_t>(order_)]);
    help += page_rows_ < view.rows.size() ? fmt::format("j k scroll ({}-{} of {})", first_row_ + 1,
                                                        first_row_ + page_rows_, view.rows.size())
                                          : "OUT, IN and SHM are in bits a second";
    lines.push_back(styled(clipped(help, size.columns), Style::kFaint));
    Screen::show(lines);
  }

  Reader read_;
  Screen screen_;
  std::vector<Readings> readings_;
  Nanos interval_ns_;
  SortOrder order_;
  std::size_t first_row_ = 0;
  std::size_t page_rows_ = 0;
};

std::string format_readings(const Options& options, const std::vector<Readings>& hosts) {
  if (options.prometheus) return to_prometheus(hosts.front());
  if (options.json) {
    std::string lines;
    for (const Readings& readings : hosts) lines += to_json(readings);
    return lines;
  }
  const View view =
      draw_view(hosts, order_of(options), Screen::is_available() ? Screen::size().columns : SIZE_MAX);
  return join(view.head, "\n") + "\n" + join(view.rows, "\n") + (view.rows.empty() ? "" : "\n");
}

// A collector never sees a part of it.
Result<> replace_file(const std::string& path, const std::string& text) {
  std::error_code error;
  if (const auto kind = std::filesystem::symlink_status(path, error); exists(kind) && !is_regular_file(kind))
    return fail(fmt::format("will not replace {}: it is not a plain file", path));
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.valid() && write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  const auto failure = fail_with_errno("cannot write " + path);
  if (file.valid()) unlink(draft.c_str());
  return failure;
}

Result<> put_out(const Options& options, const std::string& text) {
  return options.output_path.empty() ? print_results(text) : replace_file(options.output_path, text);
}

Result<> print_readings(const Options& options, const Reader& read) {
  const auto has_endpoints = [](const Readings& readings) { return !readings.endpoints.empty(); };
  const unsigned count = options.count.value_or(1);
  Nanos next_at = io::now();
  // Rates need an earlier reading. Prometheus works out its own.
  if (!options.prometheus && std::ranges::any_of(read(), has_endpoints)) next_at += interval_of(options);
  std::vector<Readings> hosts;
  for (unsigned done = 0; count == 0 || done < count; ++done) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(next_at - io::now()));
    next_at = io::now() + interval_of(options);
    hosts = read();
    const bool follows_table = done > 0 && !options.json && !options.prometheus;
    const std::string text = (follows_table ? "\n" : "") + format_readings(options, hosts);
    if (Result<> put = put_out(options, text); !put) return put;
  }
  for (const Readings& readings : hosts) {
    if (!readings.error.empty())
      return fail(fmt::format("no reading from {}: {}", readings.host, readings.error));
  }
  return {};
}

Result<> show_readings(const Options& options, const Reader& read) {
  if (options.json || options.prometheus || options.count || !Screen::is_available())
    return print_readings(options, read);
  LiveView(options, read).run();
  return {};
}

}  // namespace

Result<> watch_endpoints(const Options& options) {
  if (options.is_agent) {
    serve_as_agent();
    return {};
  }
  if (options.cluster.names_hosts()) {
    const Result<Words> hosts = chosen_hosts(options.cluster);
    if (!hosts) return tl::unexpected(hosts.error());
    ClusterWatcher watcher(*hosts, options.cluster.ssh);
    return show_readings(options, [&] { return watcher.read(); });
  }
  for (const pid_t pid : options.pids) {
    if (!exists(process_folder(pid))) return fail(fmt::format("there is no process {}", pid));
  }
  Watcher watcher(options.pids);
  return show_readings(options, [&] { return std::vector{watcher.read()}; });
}

}  // namespace spindrift::cli::top
