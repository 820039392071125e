#pragma once

#include <map>
#include <vector>

#include "probes/code/code_facts.h"
#include "probes/elf/call_frames.h"
#include "probes/elf/image.h"

namespace utracefs::probes {

/// The working state of CodeMap::analyse, which runs the passes below in their order.
///
/// Doubt always counts against patching: a guess may add to `facts.entered`, but only evidence
/// adds to `reached`.
struct Analysis {
  /// Control passes from the function at `from` to another without a call.
  struct TailCall {
    ImageAddress from;
    ImageAddress to;  ///< Code, or the GOT slot that the jump goes through.
  };
  /// What the loader puts in a GOT slot.
  struct Import {
    bool uses_return_address = false;  ///< Going by its name.
    ImageAddress definition;           ///< In this file, or 0.
  };

  Analysis(const Image& analysed, CodeFacts& findings)
      : image(analysed),
        facts(findings),
        frames(analysed.file()),
        reached(findings.extent),
        address_taken(findings.extent),
        named_by_lea(findings.extent) {}

  void mark_reached(ImageAddress address) {
    reached.insert(address);
    facts.entered.insert(address);
  }
  void exclude(Range<ImageAddress> range, std::string_view reason) {
    if (range.begin < range.end) facts.exclusions.push_back({range, reason});
  }

  const Image& image;
  CodeFacts& facts;
  const CallFrames frames;

  AddressSet reached;        ///< Known to be the start of code.
  AddressSet address_taken;  ///< Named by an operand or a pointer, so either code or data.
  AddressSet named_by_lea;
  std::vector<ImageAddress> block_heads;      ///< Code that nothing falls into. In order.
  std::vector<Range<ImageAddress>> fillers;   ///< Runs of no-ops that nothing falls into. In order.
  std::vector<ImageAddress> possible_tables;  ///< Whatever a lea points to.
  std::vector<ImageAddress> possible_pointers;  ///< Constants that look like addresses of code.
  std::vector<TailCall> tail_calls;
  std::map<ImageAddress, Import> imports;  ///< By slot.
};

/// Lists the functions, from symbols and unwind entries.
void find_functions(Analysis& analysis);
/// Decodes all the code.
void sweep_code(Analysis& analysis);
/// Excludes the functions that only a label vouches for, unless a branch does too.
void doubt_uncalled_labels(Analysis& analysis);
/// Finds the ways in that data describes: pointers, jump tables and restartable sequences.
void follow_data_references(Analysis& analysis);
/// Excludes the code of language runtimes that cannot bear a patch.
void exclude_runtime_code(Analysis& analysis);
/// Decides which functions cannot take a return probe.
void find_return_hazards(Analysis& analysis);

/// Whether the function of that name is known to depend on its return address.
bool is_known_to_use_return_address(std::string_view name);
/// Whether the file holds a virtual machine that walks the stacks of the code that it generates.
bool has_stack_walking_runtime(const Image& image);

}  // namespace utracefs::probes
