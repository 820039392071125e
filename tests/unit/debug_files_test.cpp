// Debug information is found wherever people keep it.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <thread>

#include "probes/dwarf/source.h"
#include "tests/unit/compiled.h"

namespace utracefs::probes::images {
namespace {

using testing::HasSubstr;

class DebugFilesTest : public testing::Test {
 protected:
  DebugFilesTest() {
    ::unsetenv("DEBUGINFOD_URLS");
    shop_.write("app.c", R"(
      struct point { int x, y; const char *label; long weights[4]; struct point *next; };
      __attribute__((noinline, used)) int norm(struct point *p) { return p->x * p->y; }
      int main(int argc, char **argv) { return norm((struct point *)argv) + argc; })");
  }
  ~DebugFilesTest() override { ::unsetenv("DEBUGINFOD_URLS"); }

  /// "" if the member is found where it is, and else why not.
  static std::string try_member(DebugSource& source, const KeepGoing& keep_going = {}) {
    const std::string expression = "p->y";
    const auto found = source.resolve({.kind = SourceQuery::Kind::kFunction, .name = "norm"},
                                      {&expression, 1}, keep_going);
    if (!found) return found.error().message;
    const Result<Value>& value = found->sites.at(0).values.at(0);
    if (!value) return value.error().message;
    return value->formula == Formula::in(Register::kDi).plus(4).load(4) ? "" : "a wrong formula";
  }

  std::string try_build(const std::string& command) {
    shop_.run(command);
    DebugSource source(shop_.open("app"));
    return try_member(source);
  }

  void split_off() {
    shop_.run(
        "gcc -O2 -g -o app app.c && objcopy --only-keep-debug app app.debug && strip app && "
        "objcopy --add-gnu-debuglink=app.debug app && mv app.debug elsewhere");
  }

  Workshop shop_;
};

TEST_F(DebugFilesTest, ReadsEachVersionAndPacking) {
  for (const std::string flags :
       {"-gdwarf-4", "-gdwarf-5", "-g -gz", "-g -gz=zlib-gnu", "-g -flto", "-g -gsplit-dwarf",
        "-gdwarf-4 -gsplit-dwarf", "-g -fdebug-types-section", "-g -gdwarf64"}) {
    EXPECT_EQ(try_build("gcc -O2 -o app app.c " + flags), "") << flags;
  }
  EXPECT_EQ(try_build("clang-19 -O2 -g -gsplit-dwarf -c app.c && clang-19 -o app app.o"), "");
}

TEST_F(DebugFilesTest, FindsAFileThatIsInstalledAfterAFailedAttempt) {
  split_off();
  const auto image = shop_.open("app");
  DebugSource source(image);
  EXPECT_THAT(try_member(source), HasSubstr("app has no debug information"));
  EXPECT_FALSE(image->find("norm"));
  shop_.run("mv elsewhere app.debug");
  EXPECT_EQ(try_member(source), "");
  EXPECT_TRUE(image->find("norm"));
}

TEST_F(DebugFilesTest, NamesAMissingSplitFileAndFindsItLater) {
  shop_.run(
      "gcc -O2 -g -gsplit-dwarf -c app.c && gcc -o app app.o && mv app.dwo elsewhere && "
      "mkfifo app.dwo");
  DebugSource source(shop_.open("app"));
  EXPECT_NE(try_member(source), "");
  EXPECT_THAT(
      source.resolve({.kind = SourceQuery::Kind::kFunction, .name = "nothing"}, {}).error().message,
      HasSubstr("app.dwo"));
  shop_.run("mv elsewhere app.dwo");
  EXPECT_EQ(try_member(source), "");
  shop_.run(": >app.dwo");
  EXPECT_EQ(try_member(source), "");
}

TEST_F(DebugFilesTest, FollowsDwzOnlyToTheFileOfTheSameBuild) {
  EXPECT_EQ(try_build("gcc -O2 -g -o app app.c && gcc -O1 -g -o twin app.c && "
                      "dwz -m common.debug -M common.debug app twin"),
            "");
  EXPECT_THAT(try_build("cp twin common.debug"), HasSubstr("common.debug, which is missing"));
}

TEST_F(DebugFilesTest, TakesSymbolsFromMiniDebugInfo) {
  shop_.run(
      "gcc -O2 -g -o app app.c && objcopy --only-keep-debug app mini && strip -g mini && "
      "xz mini && strip app && objcopy --add-section .gnu_debugdata=mini.xz app");
  EXPECT_TRUE(shop_.open("app")->find("norm"));
}

/// Answers one request with a file. It is on loopback, since debuginfod's client needs a URL.
class FileServer {
 public:
  enum class Pace : std::uint8_t { kWhole, kStallsHalfWay };

  FileServer(std::string content, Pace pace) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_.get(), generic, size) != 0 || ::listen(socket_.get(), 1) != 0 ||
        ::getsockname(socket_.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::jthread([this, content = std::move(content), pace] {
      const UniqueFd client(::accept(socket_.get(), nullptr, nullptr));
      char request[4096];
      if (::read(client.get(), request, sizeof request) <= 0) return;
      const std::string reply =
          "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(content.size()) + "\r\n\r\n" +
          content.substr(0, pace == Pace::kWhole ? content.size() : content.size() / 2);
      ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
      while (::read(client.get(), request, sizeof request) > 0) continue;
    });
  }
  ~FileServer() { ::shutdown(socket_.get(), SHUT_RDWR); }

  std::string url;

 private:
  UniqueFd socket_;
  std::jthread thread_;
};

TEST_F(DebugFilesTest, DownloadsWithProgressAndCanBeCancelled) {
  split_off();
  const std::string content = value_of(read_file(shop_.path("elsewhere")));
  ::setenv("DEBUGINFOD_CACHE_PATH", shop_.path("cache").c_str(), 1);
  ::setenv("no_proxy", "127.0.0.1", 1);
  DebugSource source(shop_.open("app"));
  {
    const FileServer server(content, FileServer::Pace::kStallsHalfWay);
    ::setenv("DEBUGINFOD_URLS", server.url.c_str(), 1);
    std::string last;
    const auto until_half_way = [&](const std::string& doing) {
      return !(last = doing).ends_with("KiB");
    };
    EXPECT_EQ(try_member(source, until_half_way), "interrupted");
    EXPECT_THAT(last, HasSubstr("downloading debug information for app: "));
  }
  const FileServer server(content, FileServer::Pace::kWhole);
  ::setenv("DEBUGINFOD_URLS", server.url.c_str(), 1);
  EXPECT_EQ(try_member(source), "");
}

}  // namespace
}  // namespace utracefs::probes::images
