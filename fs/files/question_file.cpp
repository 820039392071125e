#include "fs/files/question_file.h"

#include <optional>

#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::fs {

class QuestionFile::Open final : public Handle {
 public:
  explicit Open(QuestionFile& file) : file_(file) {}

  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
    UTRACEFS_JOB_TRY(co_await ask(request, cut(bytes, "\n").head));
    co_return bytes.size();
  }

  Job<Result<std::string>> read(Request& request, ReadRange range) override {
    if (!answer_) UTRACEFS_JOB_TRY(co_await ask(request, ""));
    std::string piece = answer_->substr(sent_, range.size);
    sent_ += piece.size();
    co_return std::move(piece);
  }

 private:
  Job<Result<void>> ask(Request& request, std::string_view line) {
    const auto activity = request.activity = std::make_shared<Activity>();
    const std::function<Result<std::string>()> work = [answer = file_.answerer_(line), activity,
                                                       lease = std::weak_ptr(file_.lease_)] {
      return answer(
          [&](const std::string& doing) { return !lease.expired() && activity->report(doing); });
    };
    Result<std::string> answer = co_await request.offload(work, &file_.workers_);
    activity->end();
    if (!answer) {
      if (!answer.error().message.empty()) file_.log_.add(printable(answer.error().message));
      co_return answer.error();
    }
    answer_ = *std::move(answer);
    sent_ = 0;
    co_return Result<void>();
  }

  QuestionFile& file_;
  std::optional<std::string> answer_;
  std::size_t sent_ = 0;
};

Result<std::unique_ptr<Handle>> QuestionFile::open(int /*flags*/) { return handle<Open>(*this); }

}  // namespace utracefs::fs
