#include "probes/base/rcu.h"

#include <urcu/urcu-bp.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace utracefs::rcu {
namespace {

struct Deferred : rcu_head {
  std::function<void()> reclaim;
};

// liburcu orders with membarrier, which ThreadSanitizer cannot see. These tell it the same order.
char grace_period_order;
char barrier_order;

#ifdef __SANITIZE_THREAD__
void happens_before(char& order) { __tsan_release(&order); }
void happens_after(char& order) { __tsan_acquire(&order); }
#else
void happens_before(char& /*order*/) {}
void happens_after(char& /*order*/) {}
#endif

void run_deferred(rcu_head* head) {
  happens_after(grace_period_order);
  std::unique_ptr<Deferred>(static_cast<Deferred*>(head))->reclaim();
  happens_before(barrier_order);
}

}  // namespace

ReadSection::ReadSection() { urcu_bp_read_lock(); }

ReadSection::~ReadSection() {
  happens_before(grace_period_order);
  urcu_bp_read_unlock();
}

void defer(std::function<void()> reclaim) {
  auto* deferred = new Deferred{{}, std::move(reclaim)};
  happens_before(grace_period_order);
  urcu_bp_call_rcu(deferred, run_deferred);
}

void synchronize() {
  urcu_bp_synchronize_rcu();
  happens_after(grace_period_order);
}

void barrier() {
  urcu_bp_barrier();
  happens_after(barrier_order);
}

}  // namespace utracefs::rcu
