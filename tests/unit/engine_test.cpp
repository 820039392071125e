// The engine as a library, with no mount.
// needs: doubler
#include "probes/engine.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>

#include "probes/abi/message.h"
#include "probes/client.h"

namespace utracefs::probes {
namespace {

/// Each probe's cookie is its count of hits.
class CookieCounter : public HitConsumer {
  void on_hits(std::span<const Hit> hits) override {
    for (const Hit& hit : hits) ++*static_cast<std::atomic<int>*>(hit.cookie);
  }
};

class EngineTest : public testing::Test {
 protected:
  void SetUp() override {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    line_.reset(ends[0]);
    const UniqueFd far_end(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int fd : {0, 1}) posix_spawn_file_actions_adddup2(&actions, far_end.get(), fd);
    std::string program = UTRACEFS_TEST_PROGRAMS "/doubler";
    std::string preload = std::string("LD_PRELOAD=" UTRACEFS_AGENT_DIR "/") + kAgentFileName;
    std::string address = std::string(kAddressVariable) + '=' + engine_->address();
    char* const arguments[] = {program.data(), nullptr};
    char* const environment[] = {preload.data(), address.data(), nullptr};
    const int error = posix_spawn(&pid_, arguments[0], &actions, nullptr, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    ASSERT_EQ(error, 0);
    ASSERT_EQ(hear(), "ready\n");
  }

  void TearDown() override {
    // Until it has hung up, waitpid could report the stop of a pause.
    shutdown(line_.get(), SHUT_WR);
    wait_for_input(line_.get());
    int status = -1;
    waitpid(pid_, &status, 0);
    EXPECT_EQ(status, 0);
  }

  void wait_for_input(int fd) {
    bool readable = false;
    const ReadWatch watch(loop_, fd, [&] { readable = true; });
    loop_.run_until([&] { return readable; });
  }

  std::string hear() {
    wait_for_input(line_.get());
    char text[32];
    return {text, static_cast<std::size_t>(std::max<ssize_t>(read(line_.get(), text, 32), 0))};
  }

  std::string tell(std::string_view command) {
    EXPECT_EQ(write(line_.get(), command.data(), command.size()), command.size());
    return hear();
  }

  std::vector<ProbeId> enable_probes(int count) {
    std::vector<ProbeId> probes;
    probes.reserve(count);
    for (int i = 0; i < count; ++i) {
      probes.push_back(
          *engine_->register_probe({SymbolLocation{"", "twice"}, i % 2 != 0, 0, {}, &hits_}));
    }
    bool enabled = false;
    engine_->enable(probes, [&](const std::vector<Result<void>>& results) {
      for (const Result<void>& result : results) EXPECT_TRUE(result);
      enabled = true;
    });
    loop_.run_until([&] { return enabled; });
    return probes;
  }

  std::atomic<int> hits_ = 0;
  Loop loop_;
  CookieCounter counter_;
  std::unique_ptr<Engine> engine_ = *Engine::create(loop_, counter_);
  UniqueFd line_;
  pid_t pid_ = 0;
};

TEST_F(EngineTest, UnregisterSyncReturnsWithTheCodeRestored) {
  const ProbeId probe = enable_probes(1).front();
  tell("call 5\n");
  engine_->unregister_sync(probe);
  EXPECT_EQ(hits_, 5);
  EXPECT_EQ(engine_->stats().pending_reclaim, 0);
  EXPECT_EQ(tell("intact\n"), "1\n");
}

TEST_F(EngineTest, AsyncAndBatchUnregistrationsShareOneGracePeriod) {
  const std::vector<ProbeId> probes = enable_probes(100);
  tell("call 2\n");
  int callbacks = 0;
  for (const ProbeId probe : std::span(probes).first(50)) {
    engine_->unregister_async(probe, [&] { ++callbacks; });
  }
  engine_->unregister_batch(std::span(probes).subspan(50), [&] { ++callbacks; });
  EXPECT_EQ(callbacks, 0);
  EXPECT_EQ(engine_->stats().pending_reclaim, 100);
  tell("call 2\n");
  loop_.run_until([&] { return callbacks == 51; });
  EXPECT_EQ(hits_, 200);
  EXPECT_EQ(engine_->stats().grace_periods, 1);
}

UniqueFd connect_to(const agent::EngineAddress& address) {
  sockaddr_un name{};
  const socklen_t size = address.fill(name);
  UniqueFd caller(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(caller.get(), reinterpret_cast<const sockaddr*>(&name), size), 0);
  return caller;
}

TEST_F(EngineTest, HearsTheLastWordOfAnAgentThatLeavesAnAnswerUnread) {
  agent::EngineAddress address{};
  ASSERT_TRUE(address.parse(engine_->address().c_str()));
  const auto say = [&](const UniqueFd& caller, agent::Hello::Kind kind) {
    agent::Hello hello{.kind = kind};
    std::ranges::copy_n(address.token, sizeof hello.token, hello.token);
    EXPECT_TRUE(send_message(caller.get(), &hello, sizeof hello, {}));
  };
  UniqueFd leaver = connect_to(address);
  say(leaver, agent::Hello::Kind::kCheck);
  wait_for_input(leaver.get());
  say(leaver, agent::Hello::Kind::kFailed);
  leaver.reset();

  const UniqueFd later = connect_to(address);
  say(later, agent::Hello::Kind::kCheck);
  wait_for_input(later.get());
  EXPECT_EQ(engine_->stats().untraced_children, 1);
}

TEST_F(EngineTest, RefusesAnAgentOfAnotherVersion) {
  agent::EngineAddress address{};
  ASSERT_TRUE(address.parse(engine_->address().c_str()));
  const UniqueFd caller = connect_to(address);
  const agent::Hello hello{.version = agent::kProtocolVersion + 1};
  ASSERT_TRUE(send_message(caller.get(), &hello, sizeof hello, {}));
  wait_for_input(caller.get());
  agent::Reply reply;
  ASSERT_TRUE(receive_message(caller.get(), &reply, sizeof reply));
  EXPECT_EQ(reply.error, EPROTO);
  EXPECT_STREQ(reply.message, "the daemon is of another version");
}

}  // namespace
}  // namespace utracefs::probes
