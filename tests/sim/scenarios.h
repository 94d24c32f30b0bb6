#pragma once

#include <gtest/gtest.h>

#include "sim/input/study.h"
#include "sim/summary.h"

namespace spindrift::sim {

// From words such as "fabric.hosts=16", "fault=kind=dead,share=1%" and "flow=0:5:1MB". The last of a key
// counts.
inline Scenario scenario_of(const std::string& words) {
  StudyRequest request;
  request.scenario.settings.set("transport", {.text = "srd"});
  for (const std::string_view word : split_at(words, " ")) {
    const std::string key(word.substr(0, word.find('=')));
    const std::string text(word.substr(key.size() + 1));
    if (key == "fault") {
      request.flags.faults.push_back(parse_fault(text, ""));
    } else if (key == "flow") {
      const auto parts = split_at(text, ":");
      Settings& flow = request.flags.flows.emplace_back().settings;
      flow.set("flow.from", {.text = std::string(parts[0])});
      flow.set("flow.to", {.text = std::string(parts[1])});
      flow.set("flow.size", {.text = std::string(parts[2])});
    } else {
      request.flags.settings.replace(find_setting(key, "").key, {key, text});
    }
  }
  return plan_study(request).points.at(0).scenario;
}

struct Ran : Outcome, Summary {};

inline Ran ran(const std::string& words) {
  const Scenario scenario = scenario_of(words);
  const Outcome outcome = simulate(scenario);
  return {outcome, summarise(scenario, outcome)};
}

}  // namespace spindrift::sim
