#include "cli/top/view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "cli/cluster/hosts.h"
#include "cli/system/terminal.h"

namespace spindrift::cli::top {
namespace {

constexpr double kWorryingRetransmittedShare = 0.01;
constexpr double kWorryingSilenceUs = 10e3;  // a shorter one precedes any tail probe

struct Cell {
  std::string text;
  std::optional<Style> style;
};

struct Column {
  std::string heading;
  int importance = 0;
  bool left_aligned = false;
  Cell (*cell)(const Reading&) = nullptr;
  std::size_t width = 0;
};

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }
std::size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

// "1.85G".
std::string short_number(double value) {
  if (value < 999.5) return fmt::format("{:.0f}", value);
  std::string text = format_bytes(value);
  text.pop_back();
  std::erase(text, ' ');
  return text;
}

std::string short_time(double us) {
  if (us < 999.5) return fmt::format("{:.3g}us", us);
  return us < 999.5e3 ? fmt::format("{:.3g}ms", us / 1e3)
                      : fmt::format("{:.{}f}s", us / 1e6, us < 1e7 ? 1 : 0);
}

Figure current(const Reading& reading, const std::string& name) {
  return reading.answered ? reading.snapshot.number("now." + name) : std::nullopt;
}

double retransmitted_share(const Rates& rates) {
  return rates.packets_sent > 0 ? rates.repairs / rates.packets_sent : 0;
}

template <double Rates::*Field>
Cell rate_cell(const Reading& reading) {
  return {reading.rates ? short_number((*reading.rates).*Field) : "-"};
}

Cell warned_if(bool worrying, std::string text) {
  return {std::move(text), worrying ? std::optional(Style::kYellow) : std::nullopt};
}

Cell retransmissions_cell(const Reading& reading) {
  if (!reading.rates) return {"-"};
  const double share = retransmitted_share(*reading.rates);
  return warned_if(share >= kWorryingRetransmittedShare, fmt::format("{:.2f}%", 100 * share));
}

Cell resting_cell(const Reading& reading) {
  const Figure resting = current(reading, "resting_paths");
  if (!resting) return {"-"};
  return warned_if(*resting > 0,
                   short_number(*resting) + "/" + short_number(current(reading, "open_paths").value_or(0)));
}

Cell slowest_cell(const Reading& reading) {
  if (!reading.answered) return {"(does not answer)", Style::kRed};
  const std::string peer = reading.snapshot.text("now.slowest_peer");
  const Figure silence_us = current(reading, "slowest_peer_silence_us");
  if (silence_us >= kWorryingSilenceUs)
    return {fmt::format("{} silent {}", peer, short_time(*silence_us)), Style::kRed};
  const Figure delay_us = silence_us ? silence_us : current(reading, "slowest_peer_rtt_us");
  return {delay_us ? peer + " " + short_time(*delay_us) : "-"};
}

Cell figure_cell(Figure figure, std::string (*format)(double)) { return {figure ? format(*figure) : "-"}; }

std::vector<Column> all_columns() {
  using R = const Reading&;
  return {
      {"HOST", 15, true, [](R reading) { return Cell{reading.host}; }},
      {"PID", 14, false, [](R reading) { return Cell{std::to_string(reading.pid)}; }},
      {"RANK", 7, false, [](R reading) { return Cell{reading.rank ? std::to_string(*reading.rank) : "-"}; }},
      {"COMMAND", 5, true, [](R reading) { return Cell{reading.command}; }},
      {"ADDRESS", 3, true, [](R reading) { return Cell{reading.snapshot.text("address")}; }},
      {"OUT", 13, false, rate_cell<&Rates::sent_bits>},
      {"IN", 10, false, rate_cell<&Rates::received_bits>},
      {"SHM", 6, false, rate_cell<&Rates::shm_sent_bits>},
      {"OPS", 4, false, rate_cell<&Rates::operations>},
      {"RTT", 9, false, [](R reading) { return figure_cell(current(reading, "rtt_us"), short_time); }},
      {"RETRANS", 11, false, retransmissions_cell},
      {"DROPS", 1, false, rate_cell<&Rates::socket_drops>},
      {"REST", 8, false, resting_cell},
      {"PEERS", 2, false,
       [](R reading) { return figure_cell(current(reading, "active_peers"), short_number); }},
      {"SLOWEST PEER", 12, true, slowest_cell}};
}

constexpr std::size_t kGap = 2;

std::vector<Column> fitting_columns(const std::vector<Reading>& endpoints, std::size_t width) {
  std::vector<Column> columns = all_columns();
  if (endpoints.front().host.empty()) columns.erase(columns.begin());
  std::size_t needed = 0;
  for (Column& column : columns) {
    // Room for most figures, so that columns do not move from one second to the next.
    column.width = std::max<std::size_t>(column.heading.size(), column.heading == "RTT" ? 6 : 5);
    for (const Reading& reading : endpoints)
      column.width = std::max(column.width, width_of(column.cell(reading).text));
    needed += column.width + kGap;
  }
  while (needed - kGap > width && columns.size() > 1) {
    const auto least = std::ranges::min_element(columns, {}, &Column::importance);
    needed -= least->width + kGap;
    columns.erase(least);
  }
  return columns;
}

// Of the headings, without a reading.
std::string draw_row(const std::vector<Column>& columns, const Reading* reading) {
  std::string line;
  for (const Column& column : columns) {
    const Cell cell = reading != nullptr ? column.cell(*reading) : Cell{column.heading, Style::kBold};
    const std::size_t padding = column.width - width_of(cell.text);
    if (!column.left_aligned) line.append(padding, ' ');
    line += cell.style ? styled(cell.text, *cell.style) : cell.text;
    if (&column != &columns.back()) line.append(kGap + (column.left_aligned ? padding : 0), ' ');
  }
  return line;
}

double weight_in(SortOrder order, const Reading& reading) {
  const Rates rates = reading.rates.value_or(Rates{});
  switch (order) {
    case SortOrder::kTraffic:
      return rates.sent_bits + rates.received_bits + rates.shm_sent_bits;
    case SortOrder::kRetransmissions:
      return retransmitted_share(rates);
    case SortOrder::kSlowest:
      return current(reading, "slowest_peer_silence_us")
          .value_or(current(reading, "slowest_peer_rtt_us").value_or(0));
    default:
      return 0;
  }
}

std::string totals_of(const std::vector<Reading>& endpoints) {
  if (std::ranges::none_of(endpoints, [](const Reading& reading) { return reading.rates.has_value(); }))
    return "No rates yet";
  const auto sum = [&](double Rates::*field) {
    return std::accumulate(endpoints.begin(), endpoints.end(), 0.0,
                           [&](double so_far, const Reading& reading) {
                             return so_far + reading.rates.value_or(Rates{}).*field;
                           });
  };
  return fmt::format("Out {}b/s, in {}b/s, shared memory {}b/s, {} retransmissions/s",
                     short_number(sum(&Rates::sent_bits)), short_number(sum(&Rates::received_bits)),
                     short_number(sum(&Rates::shm_sent_bits)), short_number(sum(&Rates::repairs)));
}

std::vector<Reading> endpoints_of(const std::vector<Readings>& hosts) {
  std::vector<Reading> endpoints;
  for (const Readings& readings : hosts) {
    for (const Reading& reading : readings.endpoints)
      endpoints.emplace_back(reading).host = hosts.size() > 1 ? readings.host : "";
  }
  return endpoints;
}

// What the rows leave out.
Words gaps_in(const std::vector<Readings>& hosts) {
  Words silent;
  std::string first_error;
  Words hidden;
  for (const Readings& readings : hosts) {
    if (!readings.error.empty()) silent.push_back(readings.host);
    if (first_error.empty()) first_error = readings.error;
    for (const pid_t pid : readings.hidden_pids)
      hidden.push_back((hosts.size() > 1 ? readings.host + ":" : "") + std::to_string(pid));
  }
  Words lines;
  if (!silent.empty()) lines.push_back(fmt::format("No reading from {}: {}", list_some(silent), first_error));
  if (!hidden.empty()) {
    lines.push_back("Not shown, since /proc/PID/fd is closed to us: " + join(hidden, " "));
    lines.emplace_back("If they hold capabilities, as for xdp, start top with the same ones.");
  }
  return lines;
}

}  // namespace

const Words& order_names() {
  static const Words kNames{"pid", "traffic", "retransmissions", "slowest"};
  return kNames;
}

std::string clipped(std::string_view text, std::size_t width) {
  const auto end =
      std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && width-- == 0; });
  return {text.begin(), end};
}

View draw_view(const std::vector<Readings>& hosts, SortOrder order, std::size_t width) {
  std::vector<Reading> endpoints = endpoints_of(hosts);
  View view;
  const auto say = [&](const std::string& line) { view.head.push_back(clipped(line, width)); };
  say(fmt::format("{} endpoint{} of this user on {}", endpoints.size(), endpoints.size() == 1 ? "" : "s",
                  hosts.size() == 1 ? hosts[0].host : fmt::format("{} hosts", hosts.size())));
  say(endpoints.empty() ? "Run this on a host of the job, as the job's user." : totals_of(endpoints));
  for (const std::string& line : gaps_in(hosts)) say(line);
  if (endpoints.empty()) return view;

  std::ranges::stable_sort(endpoints, std::greater(),
                           [&](const Reading& reading) { return weight_in(order, reading); });
  const std::vector<Column> columns = fitting_columns(endpoints, width);
  view.head.emplace_back();
  view.head.push_back(draw_row(columns, nullptr));
  for (const Reading& reading : endpoints) view.rows.push_back(draw_row(columns, &reading));
  return view;
}

}  // namespace spindrift::cli::top
