// Names, expressions and operands, and debug information that is damaged.
#include <gmock/gmock.h>

#include <random>

#include "probes/arch/source.h"
#include "probes/dwarf/expression.h"
#include "probes/dwarf/names.h"
#include "probes/elf/demangle.h"
#include "probes/elf/elf_file.h"
#include "tests/unit/compiled.h"
#include "tests/unit/exercise_source.h"

namespace utracefs::probes::images {
namespace {

TEST(SourceNamesTest, ATypedNameMayLeaveOutWhatTheCompilerAdds) {
  for (const auto& [actual, typed] : std::vector<std::pair<const char*, const char*>>{
           {"ns::f(int, char const*) const", "ns::f"},
           {"void ns::f<std::pair<int, int> >(int)", "ns::f"},
           {"void ns::f<int>(int)", "ns::f<int>"},
           {"(anonymous namespace)::Box<int>::get()", "Box::get"},
           {"ns::Box::operator()(int)", "ns::Box::operator()"},
           {"ns::operator<<(ns::Box&, int)", "ns::operator<<"},
           {"ns::name[abi:cxx11]()", "ns::name"},
           {"app::shop::weigh::<u8>", "app::shop::weigh"},
           {"<app::Till>::ring", "app::Till::ring"},
           {"<app::Till<u8> as core::fmt::Debug>::fmt", "app::Till::fmt"}}) {
    EXPECT_TRUE(dwarf::is_called(actual, typed)) << actual;
    EXPECT_EQ(dwarf::short_name(actual), dwarf::short_name(typed)) << actual;
  }
  EXPECT_FALSE(dwarf::is_called("ns::f(int)", "f"));
  EXPECT_FALSE(dwarf::is_called("void f<long>(long)", "f<int>"));
  EXPECT_TRUE(dwarf::is_file("/src/lib/util.c", "lib/util.c"));
  EXPECT_FALSE(dwarf::is_file("/src/lib/myutil.c", "util.c"));
}

TEST(SourceNamesTest, RustIsDemangledWithoutItsHash) {
  EXPECT_EQ(demangle("_ZN3app4shop5price17h0123456789abcdefE"), "app::shop::price");
  EXPECT_EQ(demangle("_RNvNtCs1234_3app4shop5price"), "app::shop::price");
}

TEST(SourceNamesTest, AFieldIsNamedAfterItsLastMember) {
  EXPECT_EQ(value_of(parse_expression("req->user.name")).field_name(), "name");
  EXPECT_EQ(value_of(parse_expression("ns::table[2]")).field_name(), "table_2");
  EXPECT_EQ(parse_expression("req->").error().column, 5);
  EXPECT_EQ(parse_expression("table[x]").error().column, 6);
}

TEST(SourceNamesTest, AMarkersOperandsAreAsTheAssemblerTakesThem) {
  const Operand memory = parse_operand("-8(%r12,%rax,4)").value();
  EXPECT_TRUE(memory.in_memory && memory.displacement == -8 && memory.base == Register::kR12 &&
              memory.index == Register::kAx && memory.scale == 4);
  const Operand global = parse_operand("16+table(%rip)").value();
  EXPECT_TRUE(global.symbol == "table" && global.displacement == 16 && !global.base);
  EXPECT_EQ(parse_operand("%ah").value().shift, 8U);
  EXPECT_EQ(parse_operand("$-5").value().displacement, -5);
  for (const char* unknown : {"%fs:8", "%st", "8(%rip)", "(%rax", "x@tpoff", ""}) {
    EXPECT_FALSE(parse_operand(unknown)) << unknown;
  }
}

const std::string kWeb = UTRACEFS_SOURCE_DIR "/tests/sources/web.c";

TEST(SourceTest, DamagedDebugInformationGivesOnlyFormulasThatCanRun) {
  const Workshop shop;
  shop.run("gcc -O2 -g -o web " + kWeb);
  const std::string whole = value_of(read_file(shop.path("web")));
  const auto image = shop.open("web");
  const std::size_t begin = image->file().section(".debug_info")->header.sh_offset;
  const std::size_t end = image->file().section(".symtab")->header.sh_offset;
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    std::string bytes = whole;
    for (int i = 0; i < 1 + round % 8; ++i) {
      bytes[begin + random() % (end - begin)] = static_cast<char>(random());
    }
    ASSERT_TRUE(exercise_source(value_of(open_bytes(bytes)))) << round;
  }
}

}  // namespace
}  // namespace utracefs::probes::images
