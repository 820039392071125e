#pragma once

#include "probes/engine/targets/target_set.h"

/// Gets the questions of a Study answered, off the strand.
namespace utracefs::probes {

/// Set when the question has an answer, or the probe has gone.
Latch answer_question(Context& context, std::shared_ptr<Study> study, Study::Question question);

/// See Engine::study. The targets' modules must be known.
Job<Result<ProbeSpec>> study_in_targets(Context& context, const TargetSet& targets, ProbeSpec spec,
                                        KeepGoing keep_going);

/// Fills in Binary::copies for the probes on bare symbols.
Job<> count_uncovered_copies(Context& context, const TargetSet& targets);

}  // namespace utracefs::probes
