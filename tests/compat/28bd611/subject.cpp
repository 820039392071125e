// The program that the release's users trace. For each line N of its input, it calls work() N
// times, and answers "ok".
#include <cstdio>

extern "C" {
long answer = 42;
const char* greetings[2] = {"hello", "there"};

[[gnu::noipa]] long work(long number, const char** /*texts*/) { return number + answer; }
[[gnu::noipa]] long work_not(long number) { return number - answer; }
}

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  for (long count = 0; std::scanf("%ld", &count) == 1; std::puts("ok")) {
    for (long number = 0; number < count; ++number) {
      if (work(number, greetings) != number + 42) return 1;
    }
  }
}
