// needs: shapes shapes_fixed
#include "probes/code/planner.h"

#include <gmock/gmock.h>

#include "tests/unit/exercise_image.h"
#include "tests/unit/images.h"

namespace utracefs::probes::images {
namespace {

using testing::HasSubstr;

/// Answers in words, so that a failure shows the reason.
class AnalysedFile {
 public:
  explicit AnalysedFile(const std::string& path) : code_(CodeMap::analyse(open_path(path))) {}

  const CodeMap& code() const { return *code_; }
  ImageAddress at(std::string_view name) const { return address_of(code_->image(), name); }
  Result<PatchPlan> plan(std::string_view name, std::uint64_t offset = 0,
                         const Neighbours& neighbours = {}) const {
    return plan_patch(*code_, at(name) + offset, neighbours);
  }
  /// The kind of patch, or why there is none.
  std::string entry(std::string_view name, std::uint64_t offset = 0,
                    const Neighbours& neighbours = {}) const {
    const auto found = plan(name, offset, neighbours);
    return found ? std::string(found->kind()) : found.error().message;
  }
  std::string on_return(std::string_view name) const {
    const auto verdict = code_->check_return_probe(at(name));
    return verdict ? "safe" : verdict.error().message;
  }

 private:
  std::shared_ptr<const CodeMap> code_;
};

class PatchPlanTest : public testing::TestWithParam<const char*> {
 protected:
  const AnalysedFile file_{program_path(GetParam())};
  const bool fixed_ = std::string_view(GetParam()) == "shapes_fixed";
};

INSTANTIATE_TEST_SUITE_P(Shapes, PatchPlanTest, testing::Values("shapes", "shapes_fixed"),
                         [](const auto& each) { return each.param; });

TEST_P(PatchPlanTest, ChoosesTheCheapestKind) {
  EXPECT_EQ(file_.entry("long_first"), "jump");
  EXPECT_EQ(file_.entry("short_first"), "relay");
  EXPECT_EQ(file_.entry("pushes_then_long"), "push+jump");
  EXPECT_EQ(file_.entry("push_then_short"), "push+relay");
  EXPECT_EQ(file_.entry("all_short"), "multi");
  EXPECT_EQ(file_.entry("bare_label"), "jump");

  const PatchPlan pushes = value_of(file_.plan("pushes_then_long"));
  EXPECT_EQ(std::tuple(pushes.pushes, pushes.skipped, pushes.length), std::tuple(2, 3, 10));
  EXPECT_FALSE(pushes.needs_pause());
  const PatchPlan marked = value_of(file_.plan("marked"));
  EXPECT_EQ(std::tuple(marked.pushes, marked.skipped), std::tuple(0, 4));
}

TEST_P(PatchPlanTest, PausesAcrossALineAndRefusesAcrossAPage) {
  EXPECT_TRUE(value_of(file_.plan("across_lines")).needs_pause());
  EXPECT_THAT(file_.entry("across_pages"), HasSubstr("two pages"));
}

TEST_P(PatchPlanTest, TinyFunctionsUseTheirPaddingAndSpareTheirNeighbours) {
  EXPECT_EQ(file_.entry("one_byte"), "jump");
  EXPECT_EQ(file_.entry("two_bytes"), "jump");
  EXPECT_EQ(file_.entry("three_bytes"), "multi");
  EXPECT_EQ(file_.entry("four_bytes"), "multi");
  EXPECT_THAT(file_.entry("cramped"), HasSubstr("too short"));
  EXPECT_EQ(file_.entry("beside_cramped"), "jump");
}

TEST_P(PatchPlanTest, PutsNoRelayInNopsThatRunOrAreRead) {
  EXPECT_EQ(file_.entry("live_nops"), "multi");
  EXPECT_EQ(file_.entry("reads_nops"), "multi");
}

TEST_P(PatchPlanTest, FindsEveryWayIntoAWindow) {
  EXPECT_EQ(file_.entry("entered_by_nothing"), "multi");
  for (const std::string way : {"branch", "table", "pointer", "lea", "cold_part", "exception"}) {
    EXPECT_THAT(file_.entry("entered_by_" + way), HasSubstr("other code enters")) << way;
  }
  for (const std::string way : {"constant", "absolute_table"}) {
    EXPECT_THAT(file_.entry("entered_by_" + way),
                HasSubstr(fixed_ ? "other code enters" : "multi"));
  }
  EXPECT_THAT(file_.entry("loops_after_push"), HasSubstr("other code enters"));
  EXPECT_THAT(file_.entry("computes_jump", 17), HasSubstr("computed jump"));
  EXPECT_THAT(file_.entry("calls_through_register", 7), HasSubstr("call would return"));
}

TEST_P(PatchPlanTest, RefusesWhatMustStayAsItIs) {
  EXPECT_THAT(file_.entry("calls_kernel"), HasSubstr("system call"));
  EXPECT_THAT(file_.entry("starts_in_a_frame", 7), HasSubstr("traps"));
  EXPECT_THAT(file_.entry("data_in_text"), HasSubstr("data"));
  EXPECT_THAT(file_.entry("labelled_data"), HasSubstr("may be data"));
  EXPECT_THAT(file_.entry("holds_data", 5), HasSubstr("may be data"));
  EXPECT_EQ(file_.entry("holds_data", 12), "jump");
  EXPECT_THAT(file_.entry("relocated_text"), HasSubstr(fixed_ ? "jump" : "text relocation"));
  EXPECT_EQ(file_.entry("restartable"), "jump");
  EXPECT_THAT(file_.entry("restartable", 5), HasSubstr("restartable sequence"));
  EXPECT_THAT(file_.entry("short_first", 7), HasSubstr("padding"));
  EXPECT_EQ(file_.plan("calls_kernel").error().cause, Cause::kUnsafeSite);
}

TEST_P(PatchPlanTest, RefusesTheMiddleOfAnInstruction) {
  EXPECT_EQ(file_.plan("long_first", 1).error().code, EILSEQ);
  EXPECT_EQ(file_.plan("long_first", 1).error().cause, Cause::kNotInstructionBoundary);
}

TEST_P(PatchPlanTest, KeepsClearOfOtherProbes) {
  const auto touching = [](Range<ImageAddress> range) {
    return [range](Range<ImageAddress> other) { return range.overlaps(other); };
  };
  const PatchPlan first = value_of(file_.plan("short_first"));
  const PatchPlan second = value_of(file_.plan("short_first", 3, {touching(first.relay()), {}}));
  EXPECT_EQ(second.kind(), "relay");
  EXPECT_FALSE(second.relay().overlaps(first.relay()));

  for (const char* name : {"all_short", "pushes_then_long"}) {
    const auto inside = touching({file_.at(name) + 3, file_.at(name) + 4});
    EXPECT_THAT(file_.entry(name, 0, {inside, {}}), HasSubstr("another probe"));
    EXPECT_THAT(file_.entry(name, 0, {{}, inside}), HasSubstr("another probe"));
  }
}

TEST_P(PatchPlanTest, RefusesReturnProbesThatWouldShow) {
  for (const char* name : {"long_first", "restores_stack", "has_cold_part", "compiled", "main"}) {
    EXPECT_EQ(file_.on_return(name), "safe") << name;
  }
  for (const char* name :
       {"reads_return_address", "reads_it_by_frame_pointer", "pops_return_address"}) {
    EXPECT_THAT(file_.on_return(name), HasSubstr("its own return address")) << name;
  }
  for (const char* name : {"tail_calls_reader", "tail_calls_tail_caller", "tail_calls_dlsym",
                           "tail_calls_dlopen_by_got"}) {
    EXPECT_THAT(file_.on_return(name), HasSubstr("jumps to code")) << name;
  }
  for (const char* name : {"_start", "has_cold_part.cold", "starts_in_a_frame"}) {
    EXPECT_THAT(file_.on_return(name), HasSubstr("not by a call")) << name;
  }
  EXPECT_THAT(file_.on_return("switches_stack"), HasSubstr("switches stacks"));
  EXPECT_EQ(file_.code().check_return_probe(file_.at("long_first") + 7).error().cause,
            Cause::kNotFunctionEntry);
}

TEST(SystemCodeTest, LibcsSpecialFunctionsAreRefused) {
  const AnalysedFile libc(kLibc);
  for (const char* name :
       {"dlopen", "dlmopen", "dlsym", "dlvsym", "setjmp", "_setjmp", "__sigsetjmp", "vfork",
        "getcontext", "swapcontext", "mcount", "__fentry__"}) {
    EXPECT_THAT(libc.on_return(name), HasSubstr("return address")) << name;
  }
  EXPECT_EQ(libc.on_return("malloc"), "safe");

  // __restore_rt has no dynamic symbol: mov $15, %rax; syscall
  constexpr std::uint8_t kSigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
  const ImageAddress start = libc.code().facts().extent.begin;
  const auto bytes = libc.code().image().code(start);
  const auto found = std::ranges::search(bytes, kSigreturn);
  ASSERT_FALSE(found.empty());
  EXPECT_THAT(plan_patch(libc.code(), start + (found.begin() - bytes.begin()), {}).error().message,
              HasSubstr("return from a signal"));
}

TEST(SystemCodeTest, EveryPlanInLibcIsSound) { EXPECT_TRUE(exercise(open_path(kLibc))); }

/// The shapes, with `from` replaced by `to` in the names of symbols and sections.
std::shared_ptr<const CodeMap> shapes_renamed(
    std::initializer_list<std::pair<std::string_view, std::string>> changes) {
  std::string bytes = value_of(read_file(program_path("shapes")));
  for (auto [from, to] : changes) {
    to.resize(from.size());
    bytes.replace(bytes.rfind(from), from.size(), to);
  }
  return CodeMap::analyse(value_of(open_bytes(bytes)));
}

TEST(RuntimeCodeTest, GoCodeIsRefused) {
  const auto code = shapes_renamed({{".note.ABI-tag", ".gopclntab"}});
  const ImageAddress site = address_of(code->image(), "long_first");
  EXPECT_THAT(plan_patch(*code, site, {}).error().message, HasSubstr("Go code"));
  EXPECT_THAT(code->check_return_probe(site).error().message, HasSubstr("Go code"));
}

TEST(RuntimeCodeTest, CodeThatHotSpotsFaultHandlerKnowsIsRefused) {
  const auto code = shapes_renamed(
      {{"tail_calls_dlopen_by_got", "gHotSpotVMStructs"}, {"pushes_then_long", "SafeFetchN_impl"}});
  EXPECT_THAT(plan_patch(*code, address_of(code->image(), "SafeFetchN_impl"), {}).error().message,
              HasSubstr("signal handler"));
}

TEST(RuntimeCodeTest, V8sBuiltinsAndWhatTheyMayCallAreRefused) {
  const auto code = shapes_renamed(
      {{"tail_calls_dlopen_by_got", "_ZN2v87Isolate3NewEv"}, {"pushes_then_long", "Builtins_Add"}});
  const Image& image = code->image();
  EXPECT_THAT(plan_patch(*code, address_of(image, "Builtins_Add"), {}).error().message,
              HasSubstr("V8"));
  EXPECT_TRUE(plan_patch(*code, address_of(image, "long_first"), {}));
  EXPECT_THAT(code->check_return_probe(address_of(image, "long_first")).error().message,
              HasSubstr("generated code"));
  EXPECT_TRUE(code->check_return_probe(address_of(image, "one_byte")));
}

}  // namespace
}  // namespace utracefs::probes::images
