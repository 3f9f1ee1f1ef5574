#include "base/spill_file.h"

#include <fcntl.h>

#include <mutex>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>

#include "base/descriptor.h"

namespace cowl {
namespace {

class LocalSpillFile : public SpillFile {
 public:
  LocalSpillFile(int fd, const std::string& folder)
      : file_(fd), name_("a spill file in " + folder + " (TMPDIR chooses the folder)") {}

  Result<int64_t> Append(std::string_view bytes) override {
    // The kernel takes one write to a file at a time too, but has the others spin.
    const std::lock_guard lock(mutex_);
    // Cleaning tables would make no room in the spill folder.
    const Status status = WriteAt(file_.fd, bytes, size_, name_);
    if (!status.ok()) return WithKind(status, ErrorKind::kOther);
    return std::exchange(size_, size_ + std::ssize(bytes));
  }

  Result<BufferPtr> Read(int64_t offset, int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(BufferPtr buffer, arrow::AllocateBuffer(size));
    for (int64_t done = 0; done < size;) {
      const ssize_t got =
          pread(file_.fd, buffer->mutable_data() + done, size - done, offset + done);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return SystemFailure("read", name_, got == 0 ? EIO : errno);
      done += got;
    }
    return buffer;
  }

  std::string path() const override { return absl::StrCat("/proc/self/fd/", file_.fd); }

 private:
  Descriptor file_;
  std::string name_;
  std::mutex mutex_;
  int64_t size_ = 0;
};

}  // namespace

Result<std::shared_ptr<SpillFile>> SpillFile::Make(const std::string& folder) {
  std::string path = folder + "/cowl-spill-XXXXXX";
  const int fd = mkostemp(path.data(), O_CLOEXEC);
  if (fd < 0) return SystemFailure("create a spill file in", folder);
  unlink(path.c_str());
  return std::make_shared<LocalSpillFile>(fd, folder);
}

}  // namespace cowl
