#include "storage/staged_file.h"

#include <fstream>
#include <sstream>

#include <arrow/io/interfaces.h>

namespace cowl {
namespace {

class StagedFile : public arrow::io::OutputStream {
 public:
  StagedFile(std::unique_ptr<Upload> upload, std::string spill_dir)
      : upload_(std::move(upload)), spill_dir_(std::move(spill_dir)) {}

  using OutputStream::Write;
  Status Write(const void* data, int64_t size) override {
    if (closed()) return Status::Invalid("the file is closed");
    size_ += size;
    for (std::string_view rest(static_cast<const char*>(data), size); !rest.empty();) {
      const std::string_view some = rest.substr(0, upload_->part_bytes() - staged_.size());
      rest.remove_prefix(some.size());
      ARROW_RETURN_NOT_OK(staged_.Append(some, spill_dir_));
      if (staged_.size() == upload_->part_bytes())
        ARROW_RETURN_NOT_OK(upload_->TakePart(std::exchange(staged_, StagedBytes())));
    }
    return Status::OK();
  }

  Status Close() override {
    const std::unique_ptr<Upload> upload = std::move(upload_);
    return upload ? upload->Finish(std::exchange(staged_, StagedBytes())) : Status::OK();
  }

  bool closed() const override { return !upload_; }
  Result<int64_t> Tell() const override { return size_; }

 private:
  std::unique_ptr<Upload> upload_;
  std::string spill_dir_;
  StagedBytes staged_;
  int64_t size_ = 0;
};

}  // namespace

Status StagedBytes::Append(std::string_view bytes, const std::string& spill_dir) {
  constexpr int64_t kMostInMemory = 1 << 20;
  size_ += std::ssize(bytes);
  if (size_ <= kMostInMemory) {
    memory_ += bytes;
    return Status::OK();
  }
  if (!spilled_) {
    ARROW_ASSIGN_OR_RAISE(spilled_, SpillFile::Make(spill_dir));
    ARROW_RETURN_NOT_OK(spilled_->Append(std::exchange(memory_, {})));
  }
  return spilled_->Append(bytes).status();
}

std::shared_ptr<std::iostream> StagedBytes::Open() const {
  if (spilled_)
    return std::make_shared<std::fstream>(spilled_->path(), std::ios::in | std::ios::binary);
  return std::make_shared<std::stringstream>(memory_);
}

std::shared_ptr<arrow::io::OutputStream> MakeStagedFile(std::unique_ptr<Upload> upload,
                                                        std::string spill_dir) {
  return std::make_shared<StagedFile>(std::move(upload), std::move(spill_dir));
}

}  // namespace cowl
