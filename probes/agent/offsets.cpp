// Checks what the assembly code assumes.

#include "probes/abi/offsets.h"

#include <cstddef>

#include "probes/abi/sieve.h"
#include "probes/abi/sums.h"
#include "probes/agent/stubs.h"
#include "probes/agent/thread.h"

namespace utracefs::agent {
namespace {

template <typename Enum>
constexpr bool is(Enum value, int number) {
  return static_cast<int>(value) == number;
}

static_assert(offsetof(Process, control) == PROCESS_CONTROL);
static_assert(offsetof(Process, chunks) == PROCESS_CHUNKS);
static_assert(offsetof(Process, chunk_mask) == PROCESS_CHUNK_MASK);
static_assert(offsetof(Process, data) == PROCESS_DATA);
static_assert(offsetof(Data, stale_reads) == DATA_STALE_READS);
static_assert(Geometry::sums_offset() + offsetof(SumsHeader, is_on) == DATA_SUMS_ARE_ON);
static_assert(offsetof(Gate, session) == 0);

static_assert(offsetof(Thread, ready) == THREAD_READY);
static_assert(offsetof(Thread, slot) == THREAD_SLOT);
static_assert(offsetof(Thread, frame) == THREAD_FRAME);
static_assert(offsetof(Thread, rseq_cpu) == THREAD_CPU);
static_assert(offsetof(Thread, tally.buckets) == THREAD_BUCKETS);
static_assert(offsetof(Thread, tally.mask) == THREAD_BUCKET_MASK);
static_assert(Section::kMarker == SECTION_MARKER && offsetof(HitFrame, marker) == 0);

static_assert(offsetof(ThreadSlot, sequence) == SLOT_SEQUENCE);
static_assert(offsetof(ThreadSlot, cursor) == SLOT_CURSOR);
static_assert(offsetof(ThreadSlot, calls) == SLOT_CALLS);
static_assert(offsetof(ThreadSlot, head) == SLOT_HEAD);

static_assert(offsetof(Control, quick) == CONTROL_QUICK && offsetof(QuickRecords, at_return) == 4);
static_assert(is(Control::kQuick, HANDLER_QUICK));
static_assert(is(Outcome::kGoOn, OUTCOME_GO_ON));
static_assert(is(Outcome::kThroughStub, OUTCOME_THROUGH_STUB));
static_assert(is(Outcome::kNotQuick, OUTCOME_NOT_QUICK));

static_assert(offsetof(ProbeRecord, magic) == RECORD_MAGIC && ProbeRecord::kLive == RECORD_LIVE);
static_assert(offsetof(ProbeRecord, binding) == RECORD_BINDING);
static_assert(offsetof(ProbeRecord, fixed_size) == RECORD_FIXED_SIZE);
static_assert(offsetof(ProbeRecord, mode) == RECORD_MODE);
static_assert(offsetof(ProbeRecord, op_count) == RECORD_OP_COUNT);
static_assert(offsetof(ProbeRecord, sieve) == RECORD_SIEVE);
static_assert(sizeof(ProbeRecord) == RECORD_SIZE);
static_assert(ProbeRecord::kEnabled == MODE_ENTRY);
static_assert((ProbeRecord::kEnabled | ProbeRecord::kOnReturn) == MODE_RETURN);
static_assert(ProbeRecord::kSummed == MODE_SUMMED);

static_assert(offsetof(FetchOp, index) == OP_INDEX);
static_assert(offsetof(FetchOp, at) == OP_AT);
static_assert(sizeof(FetchOp) == OP_SIZE);

static_assert(offsetof(RecordHeader, binding) == HEADER_BINDING);
static_assert(offsetof(RecordHeader, size) == HEADER_LENGTH);
static_assert(offsetof(RecordHeader, cpu) == HEADER_CPU);
static_assert(offsetof(RecordHeader, time) == HEADER_TIME);
static_assert(sizeof(RecordHeader) == HEADER_SIZE);
static_assert(RecordHeader::kFollowed == HEADER_FOLLOWED && kChunkSize == CHUNK_SIZE);

static_assert(offsetof(SieveStep, op) == 0 && offsetof(SieveStep, source) == 1);
static_assert(offsetof(SieveStep, at) == STEP_AT);
static_assert(offsetof(SieveStep, skip) == STEP_SKIP);
static_assert(offsetof(SieveStep, mask) == STEP_MASK);
static_assert(offsetof(SieveStep, sign) == STEP_SIGN);
static_assert(offsetof(SieveStep, bias) == STEP_BIAS);
static_assert(offsetof(SieveStep, operand) == STEP_OPERAND);
static_assert(sizeof(SieveStep) == STEP_SIZE);
static_assert(is(SieveStep::Source::kRegister, 0));
static_assert(is(SieveStep::Op::kTest, STEP_TEST));
static_assert(is(SieveStep::Op::kKey, STEP_KEY));
static_assert(is(SieveStep::Op::kLog2, STEP_LOG2));
static_assert(is(SieveStep::Op::kSum, STEP_SUM));
static_assert(is(SieveStep::Op::kCount, STEP_COUNT));
static_assert(is(SieveStep::Op::kRecord, STEP_RECORD));

static_assert(offsetof(Cell, tag) == CELL_TAG);
static_assert(offsetof(Cell, hits) == CELL_HITS);
static_assert(sizeof(Cell) == CELL_KEY);

static_assert(offsetof(StubRecord, body) == STUB_BODY);
static_assert(offsetof(StubRecord, caller) == STUB_CALLER);
static_assert(offsetof(StubRecord, return_address) == STUB_RETURN_ADDRESS);
static_assert(offsetof(StubRecord, site) == STUB_SITE);
static_assert(offsetof(StubRecord, partial) == STUB_PARTIAL);
static_assert(sizeof(StubRecord) == 32 && StubRecord::kStubSize == 16);
static_assert(StubRecord::kCount == STUB_COUNT && kStubBucketBits == 64 - STUB_HASH_SHIFT);
static_assert(kTrampolineBodyOffset == BODY_OFFSET);

}  // namespace
}  // namespace utracefs::agent
