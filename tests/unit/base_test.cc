#include <zlib.h>

#include "base/cgroup.h"
#include "base/checksum.h"
#include "base/pacing.h"
#include "stream/remedies.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

TEST(ChecksumTest, IsZlibsAtEveryLengthAndStart) {
  std::mt19937 random(RunSeed());
  std::string bytes(1200, '\0');
  std::ranges::generate(bytes, std::ref(random));
  for (size_t size = 0; size < 1100; ++size) {
    const std::string_view some = std::string_view(bytes).substr(random() % 100, size);
    const uint32_t earlier = size % 3 == 0 ? 0 : random();
    ASSERT_EQ(Checksum(some, earlier),
              crc32_z(earlier, reinterpret_cast<const Bytef*>(some.data()), size))
        << size;
  }
}

TEST(BackoffTest, PausesDoubleUpToTheMostAndStartAgainAfterAReset) {
  SteppedClock clock;
  Backoff backoff(absl::Seconds(1), absl::Seconds(8), clock);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(backoff.elapsed(), absl::ZeroDuration());
    const absl::Time first_failure = clock.Now();
    for (int failures = 0; failures < 80; ++failures) {
      const absl::Time start = clock.Now();
      EXPECT_TRUE(backoff.Wait());
      const absl::Duration most = absl::Seconds(1 << std::min(failures, 3));
      EXPECT_LE(clock.Now() - start, most);
      EXPECT_GE(clock.Now() - start, most / 2);
    }
    EXPECT_EQ(backoff.elapsed(), clock.Now() - first_failure);
    backoff.Reset();
  }
}

TEST(BackoffTest, AStopEndsTheWait) {
  SteppedClock clock;
  const absl::Time stop = clock.Now() + absl::Seconds(1);
  EXPECT_FALSE(
      Backoff(absl::Hours(1), absl::Hours(1), clock).Wait([&] { return clock.Now() > stop; }));
  EXPECT_LT(clock.Now() - stop, absl::Milliseconds(100));
}

TEST(PacerTest, HoldsToTheRateAndDoesNotMakeUpForIdleTime) {
  SteppedClock clock;
  Pacer pacer(clock, 100);
  for (const absl::Duration idle : {absl::ZeroDuration(), absl::Hours(1)}) {
    clock.SleepFor(idle);
    const absl::Time start = clock.Now();
    for (int turn = 0; turn < 50; ++turn) {
      EXPECT_TRUE(pacer.Wait(nullptr));
      clock.SleepFor(absl::Milliseconds(30));
      pacer.Count(10);
    }
    EXPECT_TRUE(pacer.Wait(nullptr));
    EXPECT_NEAR(absl::ToDoubleSeconds(clock.Now() - start), 5, 0.05);
  }
}

TEST(ErrorKindTest, AKindAndARemedyOutlastPlacesAndRows) {
  const Status error = AtRow(At(LostPosition("the slot is gone"), "orders"), 7);
  EXPECT_EQ(error.message(), "orders: the slot is gone");
  EXPECT_EQ(RowOfError(error), 7);
  const Status spelled = SpellRemedy(error, JobKind::kMirror);
  EXPECT_TRUE(IsLostPosition(spelled));
  EXPECT_THAT(spelled.message(), HasSubstr("cowl mirror resync"));
  EXPECT_EQ(SpellRemedy(spelled, JobKind::kSql).message(), spelled.message());
  EXPECT_THAT(SpellRemedy(error, JobKind::kSql).message(), HasSubstr("cowl.resnapshot"));
  // A user's own text cannot pass for a kind.
  EXPECT_FALSE(IsLostPosition(Status::IOError(spelled.message())));
}

class CgroupTest : public TableFixture {
 protected:
  void Put(const std::string& name, const std::string& content) const {
    const std::filesystem::path path = folder_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content << "\n";
  }
};

TEST_F(CgroupTest, TheLeastLimitOnTheWayToTheRootCounts) {
  EXPECT_EQ(CgroupMemoryLimit(folder_), std::nullopt);
  Put("/proc/self/cgroup", "0::/pods/one");
  Put("/sys/fs/cgroup/pods/one/memory.max", "max");
  EXPECT_EQ(CgroupMemoryLimit(folder_), std::nullopt);
  Put("/sys/fs/cgroup/pods/memory.max", "536870912");
  Put("/sys/fs/cgroup/memory.max", "999999999");
  EXPECT_EQ(CgroupMemoryLimit(folder_), 536870912);
  Put("/proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc");
  Put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "300000000");
  EXPECT_EQ(CgroupMemoryLimit(folder_), 300000000);
}

}  // namespace
}  // namespace cowl::testing
