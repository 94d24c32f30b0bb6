#include "base/quantity.h"

#include <gtest/gtest.h>

namespace spindrift {
namespace {

std::string cause_of(const auto& parsed) { return parsed ? "accepted" : parsed.error().message; }

TEST(Quantity, SizesAreDecimalOnlyWithAPlainB) {
  for (const auto& [text, bytes] :
       std::initializer_list<std::pair<std::string_view, double>>{{"4096", 4096},
                                                                  {"7b", 7},
                                                                  {"1e3", 1000},
                                                                  {"35KB", 35e3},
                                                                  {"2mb", 2e6},
                                                                  {"1TB", 1e12},
                                                                  {"128k", 131'072},
                                                                  {"1M", 1'048'576},
                                                                  {" +1.5 MiB\t", 1'572'864},
                                                                  {"1024G", 0x1p40}}) {
    EXPECT_EQ(parse_bytes(text).value_or(-1), bytes) << text;
  }
  EXPECT_EQ(cause_of(parse_bytes("8x")), "unknown unit");
  EXPECT_EQ(cause_of(parse_bytes("1e308G")), "out of range");
}

TEST(Quantity, RatesAreBitsUnlessTheBIsACapital) {
  for (const std::string_view text :
       {"8Gbps", "8G", "8gbit", "8000 Mbit/s", "8Gb/s", "1GB/s", "8e6kbit", "0.008Tbps", "8 G bps"}) {
    EXPECT_EQ(parse_bits_per_second(text).value_or(-1), 8e9) << text;
  }
  EXPECT_EQ(cause_of(parse_bits_per_second("100")), "the unit is missing");
  EXPECT_EQ(cause_of(parse_bits_per_second("100GB")), "unknown unit");
}

TEST(Quantity, ADurationNeedsAUnitUnlessTheCallerGivesOne) {
  for (const std::string_view text :
       {"0.5h", "30m", "30min", "1800S", "1.8e6ms", "1.8e9us", "1.8e9µs", "1.8e9μs"})
    EXPECT_EQ(parse_duration_ns(text).value_or(-1), 1800e9) << text;
  EXPECT_EQ(parse_duration_ns("0").value_or(-1), 0);
  EXPECT_EQ(cause_of(parse_duration_ns("30")), "the unit is missing");
  EXPECT_EQ(parse_duration_ns("30", kSecond).value_or(-1), 30e9);
  EXPECT_EQ(parse_duration_ns("2000ps", kSecond).value_or(-1), 2);
}

TEST(Quantity, ACostForEachByteIsATimeOrARate) {
  for (const std::string_view text : {"0.5ns/B", "500ps/b", "16Gb/s", "2GB/s"})
    EXPECT_EQ(parse_ns_per_byte(text).value_or(-1), 0.5) << text;
  EXPECT_EQ(parse_ns_per_byte("0").value_or(-1), 0);
  for (const std::string_view text : {"1", "1ns", "0Gbps"}) EXPECT_FALSE(parse_ns_per_byte(text)) << text;
}

TEST(Quantity, RatiosAndShares) {
  EXPECT_EQ(parse_ratio("2").value_or(-1), 2);
  EXPECT_EQ(parse_ratio("3 : 2").value_or(-1), 1.5);
  for (const std::string_view text : {"2:", ":1", "2:0", "2:1:1"}) EXPECT_FALSE(parse_ratio(text)) << text;
  EXPECT_EQ(parse_share("7%", BareShare::kFraction).value_or(-1), 0.07);
  EXPECT_EQ(parse_share("0.5", BareShare::kFraction).value_or(-1), 0.5);
  EXPECT_EQ(parse_share("0.5", BareShare::kPercent).value_or(-1), 0.005);
}

TEST(Quantity, WhatIsNoNumberOrOutOfRangeIsRefused) {
  for (const std::string_view text : {"", " ", "nan", "inf", "k", "1e999"})
    EXPECT_EQ(cause_of(parse_number(text)), "not a number") << text;
  EXPECT_EQ(cause_of(parse_count("1.5")), "not a whole number");
  EXPECT_EQ(rounded_within(parse_bytes("0.3k"), 0, 307).value_or(-1), 307);
  for (const std::string_view text : {"-1", "308", "0.2", "1e30"})
    EXPECT_EQ(cause_of(rounded_within(parse_bytes(text), 0, 307)), "out of range") << text;
  EXPECT_EQ(rounded_within<Nanos>(0x1p63, 0, kNever).value_or(-1), kNever);
}

}  // namespace
}  // namespace spindrift
