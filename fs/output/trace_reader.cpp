#include "fs/output/trace_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/output/trace_printer.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kSnapshotHelp = R"(#
# Snapshot commands:
# echo 0 > snapshot : Clears and frees snapshot buffer
# echo 1 > snapshot : Allocates snapshot buffer, if not already allocated.
#                      Takes a snapshot of the main buffer.
# echo 2 > snapshot : Clears snapshot buffer (but does not allocate or free)
#                      (Doesn't have to be '2' works with any number that
#                       is not a '0' or '1')
)";

TraceBuffer share_records(const TraceSource& source) {
  source.instance.drop_stale_records();
  TraceBuffer* buffer = source.is_snapshot ? source.instance.snapshot() : &source.instance.buffer();
  return buffer == nullptr ? source.instance.buffer().blank() : buffer->share();
}

}  // namespace

TraceReader::TraceReader(const TraceSource& source)
    : source_(source),
      generation_(source.instance.generation()),
      records_(share_records(source)),
      text_(fmt::format("# tracer: {}\n#\n", tracer_name(source.instance.tracer()))) {
  if (source.is_snapshot && records_.empty(source.cpu)) {
    text_ +=
        fmt::format("#\n# * Snapshot is {} *\n{}",
                    source.instance.snapshot() == nullptr ? "freed" : "allocated", kSnapshotHelp);
    return;
  }
  const TracePrinter printer(source.instance, records_, source.cpu, history_);
  printer.print_header(text_);
  const auto cpus = records_.select({});
  const bool has_gaps = std::ranges::any_of(
      cpus, [](const CpuBuffer& cpu) { return cpu.counters().overwritten != 0; });
  unannounced_.assign(cpus.size(), has_gaps && source.instance.options().annotate);
  if (!printer.at_end()) unannounced_[printer.next_cpu()] = false;
}

std::size_t TraceReader::index_of(std::uint64_t offset) const {
  return std::min<std::uint64_t>(offset - start_, text_.size());
}

bool TraceReader::advance(std::uint64_t offset, std::size_t size) {
  constexpr std::size_t kBytesAtOnce = std::size_t{64} << 10;
  if (const std::size_t passed = index_of(offset); passed >= size || passed == text_.size()) {
    text_.erase(0, passed);
    start_ += passed;
  }
  if (generation_ != source_.instance.generation()) return true;
  TracePrinter printer(source_.instance, records_, source_.cpu, history_);
  const std::size_t limit = text_.size() + kBytesAtOnce;
  while (start_ + text_.size() < offset + size && !printer.at_end()) {
    if (text_.size() > limit) return false;
    print_next(printer);
  }
  return true;
}

std::string_view TraceReader::text_at(std::uint64_t offset, std::size_t size) const {
  return std::string_view(text_).substr(index_of(offset), size);
}

void TraceReader::print_next(TracePrinter& printer) {
  const std::uint32_t cpu = printer.next_cpu();
  if (unannounced_[cpu]) text_ += fmt::format("##### CPU {} buffer started ####\n", cpu);
  unannounced_[cpu] = false;
  printer.print_next(text_);
}

}  // namespace utracefs::fs
