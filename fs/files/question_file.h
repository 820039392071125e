#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "fs/files/catalog.h"
#include "probes/dwarf/progress.h"

namespace utracefs::fs {

/// A file of which each open copy takes a question, in one line, and is then read for the answer.
/// If there is none, the write fails and error_log says why.
class QuestionFile final : public File {
 public:
  using Work = std::function<Result<std::string>(const probes::KeepGoing&)>;
  /// Runs on the strand, and returns the work for another thread. A read that no question has come
  /// before asks with an empty line.
  using Answerer = std::function<Work(std::string_view line)>;

  QuestionFile(Answerer answerer, ErrorLog& log, Workers& workers)
      : answerer_(std::move(answerer)), log_(log), workers_(workers) {}
  /// With a thread of its own.
  QuestionFile(Answerer answerer, ErrorLog& log)
      : answerer_(std::move(answerer)), log_(log), own_(std::in_place, 1), workers_(*own_) {}

  Access access() const override { return Access::kStream; }
  bool writes_may_wait() const override { return true; }
  Result<std::unique_ptr<Handle>> open(int flags) override;

 private:
  class Open;

  Answerer answerer_;
  ErrorLog& log_;
  std::optional<Workers> own_;
  Workers& workers_;
  /// Slow work ends when this goes, which is before its thread is waited for.
  std::shared_ptr<const void> lease_ = std::make_shared<char>();
};

}  // namespace utracefs::fs
