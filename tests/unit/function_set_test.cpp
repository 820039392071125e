#include "fs/function/function_set.h"

#include <gtest/gtest.h>

#include <random>

#include "fs/output/graph_printer.h"

namespace utracefs::fs {
namespace {

std::shared_ptr<const FunctionModule> module_of(std::uint64_t serial, const std::string& name,
                                                const std::vector<std::string>& symbols) {
  std::vector<probes::FunctionMatch> matches;
  matches.reserve(symbols.size());
  for (const std::string& symbol : symbols) {
    matches.push_back({name, symbol, probes::GlobalAddress{serial * 1000 + matches.size()}});
  }
  auto module =
      std::make_shared<FunctionModule>(FunctionModule{serial, name, !name.starts_with("lib"), {}});
  module->add(matches);
  return module;
}

class FunctionSetTest : public testing::Test {
 protected:
  /// The functions that the set has after these words, or the first error.
  std::string after(const std::vector<std::string>& words) {
    for (const std::string& text : words) {
      const FunctionWord word = FunctionWord::parse(text);
      if (word.removes ? !set.remove(word.pattern, modules) : !set.add(word.pattern, modules)) {
        return "refused";
      }
    }
    set.catch_up(modules);
    std::string chosen;
    for (const auto& module : modules) {
      for (const auto& function : module->functions) {
        if (set.contains(*function)) chosen += module->name + ':' + function->names[0].symbol + ' ';
      }
    }
    return chosen;
  }

  FunctionModules modules = {
      module_of(0, "app", {"main", "read_all", "read_all.cold", "_ZN2ns1fEi"}),
      module_of(1, "libc", {"read", "write"})};
  FunctionSet set;
};

TEST_F(FunctionSetTest, TakesGlobsInAllModulesButNoColdPart) {
  EXPECT_EQ(after({"read*"}), "app:read_all libc:read ");
  EXPECT_EQ(after({"!read*:mod:libc.so.6"}), "app:read_all ");
  EXPECT_EQ(after({"absent"}), "refused");
}

TEST_F(FunctionSetTest, MatchesACppNameWithOrWithoutItsParameters) {
  for (const char* word : {"ns::f", "ns::f(int)", "ns::*(i*)", "ns::f:mod:app", "_ZN2ns*"}) {
    set.clear();
    EXPECT_EQ(after({word}), "app:_ZN2ns1fEi ") << word;
  }
  EXPECT_EQ(after({"*int*"}), "refused");
}

TEST_F(FunctionSetTest, AppliesAPatternWithAModuleOnceToEachLaterOne) {
  EXPECT_EQ(after({"read*:mod:!*", "!read_all"}), "");
  EXPECT_FALSE(set.empty());
  modules.push_back(module_of(2, "tool", {"read_one"}));
  modules.push_back(module_of(3, "libz", {"read_two"}));
  EXPECT_EQ(after({}), "tool:read_one ");
}

TEST_F(FunctionSetTest, RemovesTheNamesOfAProgramThatHasEnded) {
  after({"main"});
  modules.erase(modules.begin());
  EXPECT_EQ(after({"!ma*"}), "");
  EXPECT_TRUE(set.empty());
}

TEST(FunctionWord, KeepsEveryCharacterOfAWordWithACommand) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    while (random() % 8 != 0) text += "!:a*"[random() % 4];
    const FunctionWord word = FunctionWord::parse(text);
    EXPECT_EQ(
        (word.removes ? "!" : "") + word.pattern.glob + (word.command ? ':' + *word.command : ""),
        text);
  }
}

TEST(GraphDuration, KeepsToSevenDigits) {
  EXPECT_EQ(graph_duration(4371), "4.371 us    ");
  EXPECT_EQ(graph_duration(2195786), "2195.786 us ");
  EXPECT_EQ(graph_duration(12195786), "12195.78 us ");
  EXPECT_EQ(graph_duration(112195786), "112195.7 us ");
  EXPECT_EQ(graph_duration(1112195786), "1112195 us  ");
}

}  // namespace
}  // namespace utracefs::fs
