// needs: libnames shapes
#include "probes/elf/image.h"

#include <elf.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "probes/elf/demangle.h"
#include "probes/elf/elf_file.h"
#include "probes/elf/regular_file.h"
#include "tests/unit/exercise_image.h"
#include "tests/unit/images.h"

namespace utracefs::probes::images {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ImageTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = testing::TempDir() + "image_test.XXXXXX";
    ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
    shell("cp '" + program_path("libnames.so") + "' lib.so");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void shell(const std::string& command) const {
    ASSERT_EQ(std::system(("cd '" + folder_ + "' && " + command).c_str()), 0) << command;
  }
  /// As a process whose root is the test's folder sees it.
  std::shared_ptr<const Image> open_copy() const { return open_path("/lib.so", folder_); }
  ImageAddress at(std::string_view name) const { return address_of(*names_, name); }
  Error failure(std::string_view name) const { return names_->find(name).error(); }

  std::string folder_;
  const std::string bytes_ = value_of(read_file(program_path("libnames.so")));
  const std::shared_ptr<const Image> names_ = value_of(open_bytes(bytes_));
};

TEST_F(ImageTest, ABareNameIsTheDefaultVersion) {
  EXPECT_EQ(at("versioned"), at("versioned_new"));
  EXPECT_EQ(at("versioned@NAMES_2"), at("versioned_new"));
  EXPECT_EQ(at("versioned@@NAMES_2"), at("versioned_new"));
  EXPECT_EQ(at("versioned@NAMES_1"), at("versioned_old"));
  EXPECT_EQ(at("retired"), at("retired_old"));
  for (const char* name : {"versioned@NAMES_3", "versioned@", "version", "", "@"}) {
    EXPECT_EQ(failure(name).cause, Cause::kUnknownSymbol) << name;
  }
}

TEST_F(ImageTest, FindsCppNamesHoweverTheyAreSpelled) {
  EXPECT_EQ(at("names::overloaded(long)"), at("_ZN5names10overloadedEl"));
  EXPECT_EQ(at("names::overloaded(char const *,long)"), at("_ZN5names10overloadedEPKcl"));
  EXPECT_EQ(at("names::Widget::resize(long) const"), at("_ZNK5names6Widget6resizeEl"));
  EXPECT_EQ(at("names::Widget::resize"), at("_ZNK5names6Widget6resizeEl"));
  EXPECT_EQ(at("names::generic<long>"), at("long names::generic<long>(long)"));
  EXPECT_EQ(at("names::tagged"), at("_ZN5names6taggedB3tagEl"));
  EXPECT_EQ(at("global_function"), at("global_function(long)"));
  EXPECT_EQ(failure("names::overloaded(int)").cause, Cause::kUnknownSymbol);
}

TEST_F(ImageTest, ListsOverloads) {
  EXPECT_EQ(failure("names::overloaded").cause, Cause::kAmbiguousSymbol);
  EXPECT_THAT(failure("names::overloaded").message,
              AllOf(HasSubstr("overloaded(long)"), HasSubstr("overloaded(char const*, long)")));
}

TEST_F(ImageTest, TwoStaticFunctionsOfOneNameAreAmbiguous) {
  shell(
      "objcopy --redefine-sym first_twin=twin lib.so && objcopy --redefine-sym second_twin=twin "
      "lib.so");
  const auto image = open_copy();
  EXPECT_EQ(image->find("twin").error().cause, Cause::kAmbiguousSymbol);
  EXPECT_EQ(image->symbol_at(at("second_twin") + 1)->name, "twin");
}

TEST_F(ImageTest, ListsEachSymbolOnceInAddressOrder) {
  const auto symbols = names_->symbols();
  EXPECT_TRUE(std::ranges::is_sorted(symbols, {}, &Symbol::address));
  EXPECT_EQ(std::ranges::count(symbols, "call_statics", &Symbol::name), 1);
  EXPECT_EQ(std::ranges::count(symbols, "versioned", &Symbol::name), 2);
  EXPECT_EQ(value_of(names_->find("counter"))->kind, Symbol::Kind::kData);
  EXPECT_FALSE(value_of(names_->find("hidden"))->global);
  EXPECT_EQ(names_->soname(), "libnames.so");
}

TEST_F(ImageTest, NamesAnAddressByItsBestKnownAlias) {
  const auto libc = open_path(kLibc);
  for (const char* name : {"malloc", "free", "write", "pthread_create"}) {
    EXPECT_EQ(libc->symbol_at(address_of(*libc, name) + 1)->name, name);
  }
  EXPECT_EQ(libc->symbol_at({1}), nullptr);
}

TEST_F(ImageTest, KnowsWhereTheLoaderPutsAnIfuncsChoice) {
  EXPECT_EQ(value_of(names_->find("chosen"))->kind, Symbol::Kind::kIfunc);
  EXPECT_TRUE(names_->ifunc_slot(at("chosen_within")));
  EXPECT_FALSE(names_->ifunc_slot(at("hidden")));
}

TEST_F(ImageTest, WorksWithoutSectionHeaders) {
  std::string bytes = bytes_;
  bytes.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
  bytes.replace(offsetof(Elf64_Ehdr, e_shnum), 4, 4, '\0');
  const auto image = value_of(open_bytes(bytes));
  EXPECT_EQ(address_of(*image, "versioned@NAMES_1"), at("versioned_old"));
  EXPECT_FALSE(image->find("hidden"));
  EXPECT_TRUE(CodeMap::analyse(image)->is_function_entry(at("hidden")));
}

TEST_F(ImageTest, KnowsTheInitializerAndFinalizerOfAStrippedFile) {
  shell("strip lib.so");
  const auto code = CodeMap::analyse(open_copy());
  EXPECT_TRUE(plan_patch(*code, at("_init"), {}));
  EXPECT_TRUE(code->check_return_probe(at("_init")));
  EXPECT_TRUE(code->is_function_entry(at("_fini")));
}

TEST_F(ImageTest, FindsADebugFileByBuildId) {
  shell(
      "objcopy --only-keep-debug lib.so debug && strip lib.so && "
      "readelf -n lib.so | sed -n 's|.*Build ID: \\(..\\)|usr/lib/debug/.build-id/\\1/|p' >name");
  EXPECT_FALSE(open_copy()->find("hidden"));
  shell("install -D debug \"$(cat name).debug\"");
  EXPECT_EQ(address_of(*open_copy(), "hidden"), at("hidden"));
  shell("cp '" + program_path("shapes") + "' \"$(cat name).debug\"");
  EXPECT_FALSE(open_copy()->find("long_first"));
}

TEST_F(ImageTest, FindsADebugFileByLinkIfItsChecksumMatches) {
  shell(
      "objcopy -R .note.gnu.build-id lib.so && objcopy --only-keep-debug lib.so debug && "
      "objcopy --strip-all --add-gnu-debuglink=debug lib.so");
  EXPECT_EQ(address_of(*open_copy(), "hidden"), at("hidden"));
  shell("mkdir .debug && mv debug .debug && mkfifo debug");
  EXPECT_EQ(address_of(*open_copy(), "hidden"), at("hidden"));
  shell("echo >>.debug/debug");
  EXPECT_FALSE(open_copy()->find("hidden"));
}

TEST_F(ImageTest, OpensOnlyARegularFileByATargetsName) {
  shell("mkfifo fifo");
  EXPECT_TRUE(open_if_regular(folder_ + "/lib.so"));
  EXPECT_FALSE(open_if_regular(folder_ + "/fifo"));
  EXPECT_FALSE(open_if_regular("/dev/null"));
}

TEST_F(ImageTest, SurvivesTruncationWhileInUse) {
  const auto image = open_copy();
  shell(": >lib.so");
  EXPECT_TRUE(image->code(at("hidden")).empty());
  EXPECT_FALSE(plan_patch(*CodeMap::analyse(image), at("hidden"), {}));
}

TEST_F(ImageTest, SaysWhyAFileIsOfNoUse) {
  EXPECT_THAT(open_bytes("").error().message, HasSubstr("not an ELF file"));
  std::string bytes = bytes_;
  bytes[EI_CLASS] = ELFCLASS32;
  EXPECT_THAT(open_bytes(bytes).error().message, HasSubstr("64-bit"));
}

TEST_F(ImageTest, DamagedFilesYieldOnlySoundPlans) {
  std::mt19937 random(1);
  int opened = 0;
  for (int round = 0; round < 200; ++round) {
    std::string bytes = bytes_;
    for (int i = 0; i < 40; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto image = open_bytes(bytes);
    if (!image) continue;
    ++opened;
    EXPECT_TRUE(exercise(*image)) << "round " << round;
  }
  EXPECT_GT(opened, 100);
}

TEST(DemangleTest, RefusesANameThatWouldGrowExponentially) {
  // Each parameter is a pair of the one before.
  std::string name = "_Z1f1AIiiE";
  for (const char digit : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    name += {'S', '_', 'I', 'S', digit, '_', 'S', digit, '_', 'E'};
    if (digit == '0') {
      EXPECT_EQ(demangle(name), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
  }
  EXPECT_EQ(demangle(name), "");
}

}  // namespace
}  // namespace utracefs::probes::images
