#pragma once

#include <atomic>
#include <map>
#include <set>

#include "probes/async/turnstile.h"
#include "probes/dwarf/source.h"
#include "probes/engine/modules/resolve.h"

namespace utracefs::probes {

/// What debug information and markers say about one probe, in each binary that it has met.
///
/// It belongs to the strand, and reads nothing itself: it has questions, and is given their
/// answers. The first answer settles the types that the probe leaves open.
class Study {
 public:
  struct Question {
    std::shared_ptr<Binary> binary;
    ImageAddress address;  ///< Where a symbol has led; 0 if the location is still to be found.
  };
  struct Answer {
    bool was_open = false;       ///< Whether the types were, when it was asked.
    std::vector<FetchArg> args;  ///< With `$arg*` spelt out.
    std::vector<std::string> expressions;
    Result<Resolution> resolution = Error{};
  };
  using Errand = std::function<Answer(const KeepGoing&)>;

  Study(FixedLocation location, const ProbeSpec& spec)
      : location_(std::move(location)), on_return_(spec.on_return), args_(spec.args) {}

  /// The first about `program` that has no answer yet.
  std::optional<Question> next_question(const Program& program) const;
  bool has_answer(const Question& question) const {
    return answer_to(*question.binary, question.address) != nullptr;
  }
  /// Finds the answer, on any thread.
  Errand errand(const Question& question) const;
  /// The binary must have been analysed. Returns what the user has not been told yet.
  std::vector<std::string> accept(const Question& question, Answer answer);
  /// The next attempt asks again, since a debug file may have been installed.
  void forget_failures();

  /// As resolve() does, from the answers so far. See Engine::study for an error's column.
  Result<std::vector<ProgramAddress>> sites(const Program& program) const;
  const std::vector<FetchArg>& args() const { return args_; }
  /// What `arg` comes to at a site; null if it is fetched as it is written.
  const Value* value(const FetchArg& arg, const Binary& binary, ImageAddress site) const;
  /// 0 for none.
  ImageAddress semaphore(const Binary& binary, ImageAddress site) const;
  /// Which copies in the binary are not covered, and why; or "".
  std::string remarks(const Binary& binary) const;

  /// Set when the probe goes, to stop the errands. For any thread.
  const std::shared_ptr<std::atomic<bool>> abandoned = std::make_shared<std::atomic<bool>>();
  /// For the targets that have a question.
  Turnstile turns{1};

 private:
  using Key = std::pair<const Binary*, ImageAddress>;
  struct Finding {
    std::weak_ptr<Binary> binary;  ///< Another may have its address once it has gone.
    Answer answer;
  };
  struct Subject {
    std::uint32_t module;
    Question question;
  };

  Result<std::vector<Subject>> subjects(const Program& program) const;
  const Answer* answer_to(const Binary& binary, ImageAddress address) const;
  std::pair<const Answer*, const SourceSite*> find_site(const Binary& binary,
                                                        ImageAddress site) const;

  const FixedLocation location_;
  const bool on_return_;
  std::vector<FetchArg> args_;
  std::map<Key, Finding> findings_;
  std::set<std::string> told_;
};

}  // namespace utracefs::probes
