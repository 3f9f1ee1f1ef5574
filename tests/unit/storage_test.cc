// What every Storage must do. It runs on local disk, or wherever COWL_TEST_ROOT says.
#include <future>
#include <random>

#include <arrow/io/interfaces.h>

#include "storage/lease.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

class StorageTest : public TableFixture {
 protected:
  std::string PathOf(const std::string& name) const { return JoinPath(path_, name); }

  /// Another client of the same place.
  std::shared_ptr<Storage> Rival() const {
    return Must(Locate(path_, Must(Runtime::Make())->context())).storage;
  }
};

TEST_F(StorageTest, WhatIsMissingIsEmptyAndCanBeDeleted) {
  EXPECT_THAT(Must(storage_->List(path_)), IsEmpty());
  EXPECT_FALSE(Must(storage_->Stat(PathOf("a"))));
  EXPECT_FALSE(Must(storage_->ReadIfPresent(PathOf("a"))));
  EXPECT_THAT(storage_->Read(PathOf("a")).status().message(), HasSubstr(PathOf("a")));
  EXPECT_THAT(storage_->Open(PathOf("a")).status().message(), HasSubstr(PathOf("a")));
  Must(storage_->Delete(PathOf("a")));
  Must(storage_->DeleteTree(PathOf("a")));
  Must(storage_->DeleteIfEmpty(PathOf("a")));
}

TEST_F(StorageTest, AnyNameComesBackAsItWasWritten) {
  std::vector<std::string> names = {"a b",  "a+b",  "a%20b", "a%2Fb", "k=v&w",  "what?#",
                                    "北京", "it's", "[x]*",  "a;b,c", ".hidden"};
  for (const std::string& name : names)
    EXPECT_TRUE(Must(storage_->CreateIfAbsent(PathOf(JoinPath(name, name)), name)));
  std::ranges::sort(names);
  EXPECT_EQ(Must(storage_->ListNames(path_)), names);
  const FileTree tree = Must(storage_->ListTree(path_));
  for (const std::string& name : names) {
    EXPECT_EQ(Must(storage_->Read(PathOf(JoinPath(name, name)))), name);
    ASSERT_EQ(tree.at(name).size(), 1);
    EXPECT_EQ(tree.at(name)[0].name, name);
    EXPECT_EQ(tree.at(name)[0].size, name.size());
  }
}

TEST_F(StorageTest, AFolderIsNotItsNamesake) {
  for (const char* name : {"p/1", "p1/2", "p.x"}) Must(storage_->Touch(PathOf(name)));
  Must(storage_->MakeFolder(PathOf("q")));
  EXPECT_TRUE(Must(storage_->Stat(PathOf("p")))->is_directory);
  EXPECT_TRUE(Must(storage_->Stat(PathOf("q")))->is_directory);
  EXPECT_FALSE(Must(storage_->Stat(PathOf("p.x")))->is_directory);
  Must(storage_->DeleteIfEmpty(PathOf("p1")));
  Must(storage_->DeleteIfEmpty(PathOf("q")));
  Must(storage_->DeleteTree(PathOf("p")));
  EXPECT_THAT(Must(storage_->ListNames(path_)), ElementsAre("p.x", "p1"));
}

TEST_F(StorageTest, AListingOfSeveralPagesIsWhole) {
  constexpr size_t kFiles = 1050;
  Must(storage_->Each(
      kFiles, [&](size_t i) { return storage_->MakeFolder(PathOf(absl::StrCat(".hoodie/", i))); }));
  Must(storage_->Touch(PathOf("p/1")));
  EXPECT_EQ(Must(storage_->List(PathOf(".hoodie"))).size(), kFiles);
  EXPECT_EQ(Must(storage_->ListTree(path_)).at("p").size(), 1);
}

TEST_F(StorageTest, ALargeFileReadsBackInAnyRange) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it is to be repeatable.
  std::string content(20 << 20, '\0');
  std::ranges::generate(content, random);
  const auto out = Must(storage_->Create(PathOf("large")));
  for (size_t at = 0; at < content.size(); at += 300'000)
    Must(out->Write(std::string_view(content).substr(at, 300'000)));
  Must(out->Close());
  const auto in = Must(storage_->OpenData(PathOf("large"), std::ssize(content)));
  EXPECT_EQ(Must(in->GetSize()), content.size());
  for (int i = 0; i < 20; ++i) {
    const size_t offset = i == 0 ? content.size() - 5 : random() % content.size();
    const size_t size = random() % (1 << 20);
    EXPECT_TRUE(Must(in->ReadAt(offset, size))->ToString() == content.substr(offset, size))
        << offset;
  }
}

TEST_F(StorageTest, OfRivalCreatorsExactlyOneWins) {
  for (int round = 0; round < 5; ++round) {
    const std::string path = PathOf(absl::StrCat("commit", round));
    std::vector<std::future<bool>> rivals(6);
    for (size_t i = 0; i < rivals.size(); ++i) {
      rivals[i] = std::async(std::launch::async, [path, i, storage = Rival()] {
        return Must(storage->CreateIfAbsent(path, std::to_string(i)));
      });
    }
    std::vector<std::string> winners;
    for (size_t i = 0; i < rivals.size(); ++i) {
      if (rivals[i].get()) winners.push_back(std::to_string(i));
    }
    EXPECT_THAT(winners, ElementsAre(Must(storage_->Read(path))));
  }
  EXPECT_EQ(Must(storage_->ListNames(path_)).size(), 5);
}

TEST_F(StorageTest, AFileIsReplacedOrDeletedOnlyAsAsked) {
  const std::string path = PathOf("a");
  Must(storage_->Replace(path, "one"));
  Must(storage_->Replace(path, "two"));
  EXPECT_FALSE(Must(storage_->CreateIfAbsent(path, "three")));
  const auto again = storage_->Create(path);
  EXPECT_FALSE(again.ok() && (*again)->Close().ok());
  Must(storage_->DeleteIfHolds(path, "one"));
  EXPECT_EQ(Must(storage_->Read(path)), "two");
  if (storage_->kind() == Storage::kObjectStore) {
    const std::string version = Must(storage_->ReadVersion(path))->version;
    EXPECT_TRUE(Must(storage_->ReplaceIfMatch(path, "four", version)));
    EXPECT_FALSE(Must(storage_->ReplaceIfMatch(path, "five", version)));
  }
  Must(storage_->DeleteIfHolds(path, Must(storage_->Read(path))));
  EXPECT_FALSE(Must(storage_->Stat(path)));
}

TEST_F(StorageTest, AClaimIsKnownToBeLiveOnlyOnItsOwnHost) {
  const std::string path = PathOf("lock");
  auto claim = Must(storage_->Claim(path, "here"));
  const std::string content = claim->content;
  const auto rival = Rival();
  EXPECT_EQ(Must(rival->Claim(path, "here")), nullptr);
  EXPECT_EQ(Must(rival->IsClaimed(path, content, "here")), true);
  EXPECT_EQ(Must(rival->IsClaimed(path, content, "elsewhere")), std::nullopt);
  claim.reset();
  EXPECT_EQ(Must(rival->IsClaimed(path, content, "here")), false);
}

}  // namespace
}  // namespace cowl::testing
