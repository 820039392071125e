#pragma once

// What the agent's assembly code knows of its C++. agent/offsets.cpp checks each of them.
// NOLINTBEGIN(*-macro-usage, *-macro-to-enum)

#define GATE _ZN8utracefs5agent4gateE
#define PROCESS _ZN8utracefs5agent7processE
#define STUB_BUCKETS _ZN8utracefs5agent12stub_bucketsE

#define PROCESS_CONTROL 0
#define PROCESS_DATA 8
#define PROCESS_CHUNKS 16
#define PROCESS_CHUNK_MASK 24

#define DATA_STALE_READS 8
#define DATA_SUMS_ARE_ON 5046272

#define THREAD_READY 0
#define THREAD_SLOT 16
#define THREAD_FRAME 24
#define THREAD_CPU 32
#define THREAD_BUCKETS 40
#define THREAD_BUCKET_MASK 48
#define SECTION_MARKER 0x2e9d5c17

#define SLOT_SEQUENCE 0
#define SLOT_CURSOR 8
#define SLOT_CALLS 12
#define SLOT_HEAD 64

#define CONTROL_QUICK (1024 + (1 << 18))
#define HANDLER_QUICK 1
#define OUTCOME_GO_ON 0
#define OUTCOME_THROUGH_STUB 1
#define OUTCOME_NOT_QUICK 2

#define RECORD_MAGIC 0
#define RECORD_BINDING 8
#define RECORD_FIXED_SIZE 24
#define RECORD_MODE 26
#define RECORD_OP_COUNT 27
#define RECORD_SIEVE 36
#define RECORD_SIZE 40
#define RECORD_LIVE 0x6576696c
#define MODE_ENTRY 1
#define MODE_RETURN 3
#define MODE_SUMMED 64

#define OP_INDEX 2
#define OP_AT 8
#define OP_SIZE 32

#define HEADER_BINDING 0
#define HEADER_LENGTH 4
#define HEADER_CPU 6
#define HEADER_TIME 8
#define HEADER_SIZE 16
#define HEADER_FOLLOWED 0x8000
#define CHUNK_SIZE 65536

#define STEP_AT 2
#define STEP_SKIP 4
#define STEP_MASK 8
#define STEP_SIGN 16
#define STEP_BIAS 24
#define STEP_OPERAND 32
#define STEP_SIZE 40
// A step's first two bytes, where its source is a register or nothing.
#define STEP_TEST 0
#define STEP_KEY 1
#define STEP_LOG2 2
#define STEP_SUM 4
#define STEP_COUNT 6
#define STEP_RECORD 7

#define CELL_TAG 0
#define CELL_HITS 8
#define CELL_KEY 16

#define STUB_BODY 0
#define STUB_CALLER 8
#define STUB_RETURN_ADDRESS 16
#define STUB_SITE 24
#define STUB_PARTIAL 30
#define STUB_COUNT 131072
#define STUB_HASH_SHIFT 46
#define BODY_OFFSET 24

// Of the tally's hash. That of stubs has the same factor; if not, the C++ would find every stub.
#define HASH_SCATTER 0x9e3779b97f4a7c15
#define TALLY_HASH_SHIFT 50
#define TALLY_TAG_SHIFT 6

// NOLINTEND(*-macro-usage, *-macro-to-enum)
