#include "fs/fuse/inode_table.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <set>

#include "fs/fuse/pending_signals.h"

namespace utracefs::fs::inode_table_test {
namespace {

using Names = std::set<std::string, std::less<>>;

/// Has a folder of any name in the set, at any depth.
class Folder final : public Directory {
 public:
  Folder(const Names& names, std::string_view name, std::shared_ptr<int> census)
      : names_(names), name_(name), census_(std::move(census)) {}

  bool alive() const override { return name_.empty() || names_.contains(name_); }
  std::vector<Entry> list() override { return {}; }
  std::unique_ptr<Node> find(std::string_view name) override {
    return names_.contains(name) ? std::make_unique<Folder>(names_, name, census_) : nullptr;
  }

 private:
  const Names& names_;
  std::string name_;
  std::shared_ptr<int> census_;
};

class Inodes : public testing::Test {
 protected:
  std::uint64_t look_up(std::uint64_t parent, const std::string& name) {
    names_.insert(name);
    return table_.look_up(parent, name)->number;
  }
  std::vector<std::uint64_t> sweep() {
    std::vector<std::uint64_t> dropped;
    for (std::uint64_t cursor = UINT64_MAX; cursor != InodeTable::kRootNumber;) {
      std::ranges::copy(table_.drop_dead(cursor, 2), std::back_inserter(dropped));
    }
    return dropped;
  }
  long live_nodes() const { return census_.use_count() - 1; }

  Names names_;
  std::shared_ptr<int> census_ = std::make_shared<int>();
  InodeTable table_{std::make_unique<Folder>(names_, "", census_)};
};

TEST_F(Inodes, OfNamesThatCameAndWentAreFreedThoughTheKernelForgetsNone) {
  const std::uint64_t group = look_up(InodeTable::kRootNumber, "group");
  for (int index = 0; index < 1000; ++index) {
    look_up(look_up(group, std::to_string(index)), "enable");
    names_.erase(std::to_string(index));
  }
  EXPECT_EQ(sweep().size(), 2000U);
  EXPECT_EQ(table_.size(), 2U);
  EXPECT_EQ(live_nodes(), 2);
  EXPECT_TRUE(table_.find(group)->children.empty());
}

TEST_F(Inodes, GoChildrenFirstAndMayBeForgottenLater) {
  const std::uint64_t event = look_up(InodeTable::kRootNumber, "event");
  const std::uint64_t file = look_up(event, "enable");
  names_.erase("event");
  EXPECT_THAT(sweep(), testing::ElementsAre(file, event));
  table_.forget(event, 1);
  EXPECT_EQ(table_.look_up(event, "enable"), nullptr);
}

TEST_F(Inodes, StayWhileTheyAreOpen) {
  const std::uint64_t event = look_up(InodeTable::kRootNumber, "event");
  table_.find(event)->open_files = 1;
  names_.erase("event");
  EXPECT_THAT(sweep(), testing::IsEmpty());
}

bool gives_up(int signal, const char* handling) {
  const std::uint64_t bit = signal == 0 ? 0 : std::uint64_t{1} << (signal - 1);
  return wants_to_give_up(
      fmt::format("SigPnd:\t0\nShdPnd:\t{0:016x}\n{1}:\t{0:016x}\n", bit, handling));
}

TEST(PendingSignals, EndARequestOnlyIfTheyKillOrAskForTheEnd) {
  for (const int signal : {SIGKILL, SIGTERM, SIGABRT, SIGUSR1})
    EXPECT_TRUE(gives_up(signal, "None"));
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) EXPECT_TRUE(gives_up(signal, "SigCgt"));
  for (const int signal : {0, SIGCHLD, SIGTSTP, SIGWINCH}) EXPECT_FALSE(gives_up(signal, "None"));
  for (const int signal : {SIGCHLD, SIGALRM, SIGUSR1}) EXPECT_FALSE(gives_up(signal, "SigCgt"));
  EXPECT_FALSE(gives_up(SIGTERM, "SigBlk"));
}

}  // namespace
}  // namespace utracefs::fs::inode_table_test
