// C++, for probes in the terms of the source.
#include <string>
#include <string_view>

volatile long sink;

namespace text {

int feeds = 9;

struct Counted {
  virtual ~Counted() { sink = count; }
  long count = 3;
};
struct Named {
  std::string name = "a name that is too long to be kept inside";
};

class Parser : public Named, public virtual Counted {
 public:
  [[gnu::noinline]] ~Parser() override { sink = depth_; }
  [[gnu::noinline, gnu::noipa]] void feed(const std::string& whole, std::string_view part,
                                          int& calls) {
    sink = static_cast<long>(whole.size() + part.size()) + part[0] + calls++ + depth_ + feeds++;
  }

 private:
  int depth_ = 4;
};

template <typename T>
[[gnu::noinline]] void take(T item) {
  sink = item;
}

}  // namespace text

int main(int argc, char**) {
  text::Counted* volatile owner = new text::Parser;
  const std::string whole = "key=value";
  dynamic_cast<text::Parser*>(owner)->feed(whole, std::string_view(whole).substr(argc, argc + 1),
                                           argc);
  text::take<short>(static_cast<short>(-argc));
  text::take<long>(argc * 5000000000L);
  delete owner;
}
