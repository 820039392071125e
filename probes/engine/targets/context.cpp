#include "probes/engine/targets/context.h"

#include <algorithm>
#include <random>

#include "probes/base/text.h"
#include "probes/engine/targets/guard_survey.h"

namespace utracefs::probes {
namespace {

/// A pause mostly waits, so there are more of them than processors.
int worker_count() { return static_cast<int>(std::clamp(2 * cpu_count(), 4U, 16U)); }

/// More than there are processors would be no quicker, and would keep other programs waiting. A
/// worker is left for new processes, whose modules must be looked at first.
int batches_at_once() { return std::clamp(static_cast<int>(cpu_count()), 2, worker_count() - 1); }

/// No other engine's editions are near it.
std::uint64_t first_edition() {
  std::random_device random;
  return std::uint64_t{random()} << 32;
}

Job<> leave_after(Context& context, Latch delivered,
                  std::vector<std::shared_ptr<Placement>> placements) {
  co_await context.jobs.wait(delivered);
  for (const auto& placement : placements) context.symbols.leave(placement);
}

}  // namespace

Context::Context(Loop& engine_loop, HitConsumer& consumer, SharedRegion liveness)
    : loop(engine_loop),
      own_filters(EngineFilters::get().count()),
      last_edition(first_edition()),
      drain(consumer, std::move(liveness),
            [&engine_loop, weak = std::weak_ptr(self)](pid_t pid) {
              engine_loop.post([weak, pid] {
                if (const auto alive = weak.lock()) (*alive)->on_attention(pid);
              });
            }),
      batches(batches_at_once()),
      workers(std::make_unique<Workers>(worker_count(), Workers::Errands::kMostlyShort)) {}

Result<std::shared_ptr<Bindings>> Context::bindings_for(agent::Geometry geometry) {
  std::shared_ptr<Bindings>& known = bindings.at(geometry.shrink);
  if (!known) {
    const auto created = Bindings::create(geometry, drain.uses_tsc());
    UTRACEFS_TRY(created);
    known = *created;
  }
  return known;
}

void Context::notice(const std::string& message) const {
  strand.check();
  if (on_notice) on_notice(printable(message));
}

Latch Context::after_hits(Drain::Haste haste, Drain::Then then) {
  Latch delivered;
  drain.mark([&strand_loop = loop, set = delivered.setter()] { strand_loop.post(set); }, haste,
             then);
  return delivered;
}

void Context::leave_later(std::vector<std::shared_ptr<Placement>> placements) {
  if (placements.empty()) return;
  jobs.start(leave_after(*this, after_hits(Drain::Haste::kAtLeisure), std::move(placements)));
}

}  // namespace utracefs::probes
