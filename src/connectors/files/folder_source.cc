#include "connectors/files/folder_source.h"

#include <deque>
#include <filesystem>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "storage/location.h"
#include "stream/state_store.h"
#include "table/options.h"
#include "write/conversion.h"
#include "write/evolution.h"
#include "write/table_types.h"

namespace cowl {
namespace {

// Its messages are rows. It can resume only where a file ends.
class FolderSource : public MessageSource {
 public:
  FolderSource(const SourceDefinition& folder, Location place, InputFiles::Options reading,
               bool evolves, const std::shared_ptr<Runtime>& runtime)
      : place_(std::move(place)),
        metadata_(folder.metadata),
        interval_(absl::Milliseconds(NumberOr(folder.options, option::kMonitorInterval, 5000))),
        evolves_(evolves),
        context_(runtime->context()),
        files_(runtime, std::move(reading)),
        owner_("files:" + place_.address) {
    traits_ = {.name = place_.path, .schema = arrow::schema(folder.columns), .lag_unit = "files"};
  }

  Result<Positions> Rewind(const Positions&, const Positions& last, bool needs_all) override {
    replaced_ = GetOr({last.begin(), last.end()}, owner_);
    needs_all_ = needs_all;
    return Positions();
  }

  Result<bool> Start(const SourceStart& start, Context&) override {
    is_draining_ = start.drains;
    is_reading_ = false;
    rows_.reset();
    waiting_.clear();
    unkept_.clear();
    done_ = kept_ = 0;
    next_look_ = absl::InfinitePast();
    if (start.table) {
      if (start.table->path().starts_with(place_.path + "/") || start.table->path() == place_.path)
        return Status::Invalid(
            "the table lies within the folder that it follows; move one of them");
      state_.emplace(context_, start.table->store(), owner_);
      ARROW_RETURN_NOT_OK(replaced_.empty()
                              ? LoadNames(GetOr({start.stored.begin(), start.stored.end()}, owner_))
                              : ForgetNames());
    }
    ARROW_ASSIGN_OR_RAISE(const auto found, place_.storage->Stat(place_.path));
    if (found && !found->is_directory)
      return Status::Invalid(place_.path, " is a file, and a stream follows a folder");
    if (!found && place_.storage->kind() != Storage::kObjectStore)
      return Status::IOError(place_.path, ": no such folder; check the name, or make it");
    ARROW_RETURN_NOT_OK(Look());
    return start.stored.contains(owner_) ? false : TakeOverFromStreamer(start.stored);
  }

  Result<int64_t> Poll(int64_t) override {
    rows_.reset();
    if (!is_reading_ && waiting_.empty() && !is_draining_) {
      context_.clock->SleepUntil(std::min(next_look_, context_.Now() + absl::Milliseconds(20)),
                                 [] { return false; });
      if (context_.Now() >= next_look_) ARROW_RETURN_NOT_OK(Look());
    }
    if (!is_reading_ && waiting_.empty()) return 0;
    if (!is_reading_) ARROW_RETURN_NOT_OK(OpenNext());
    const Result<BatchPtr> rows = files_.Next(0);
    ARROW_RETURN_NOT_OK(WithRemedyForFile(rows.status()));
    first_row_ = next_row_;
    rows_ = *rows;
    if (rows_) {
      next_row_ += rows_->num_rows();
      return rows_->num_rows();
    }
    files_.Clear();
    is_reading_ = false;
    NoteRead(waiting_.front());
    waiting_.pop_front();
    return 0;
  }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    const BatchPtr given = rows_->Slice(begin, end - begin);
    const std::vector<int> places =
        MatchColumns(traits_.schema->fields(), given->schema()->fields());
    arrow::ArrayVector columns;
    for (const FieldPtr& column : traits_.schema->fields()) {
      const int place = places[columns.size()];
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr values,
                            metadata_.contains(column->name()) ? Metadata(*column, end - begin)
                            : place >= 0 ? given->column(place)
                                         : arrow::MakeArrayOfNull(column->type(), end - begin));
      const Result<ArrayPtr> converted = Convert(values, *column);
      if (converted.status().IsTypeError()) return At(converted.status(), files_.name(0));
      ARROW_RETURN_NOT_OK(converted);
      columns.push_back(*converted);
    }
    return Changes{arrow::RecordBatch::Make(traits_.schema, end - begin, std::move(columns)),
                   std::vector(end - begin, RowKind::kInsert)};
  }

  Json Describe(int64_t message) const override {
    Json facts = {{"place", files_.Locate(0, first_row_ + message)},
                  {"file", files_.name(0)},
                  {"row", first_row_ + message + 1}};
    for (int i = 0; i < rows_->num_columns(); ++i) {
      const auto value = rows_->column(i)->GetScalar(message);
      if (value.ok() && (*value)->is_valid)
        facts["value"][rows_->column_name(i)] = (*value)->ToString();
    }
    return facts;
  }

  bool CanResumeAfter(int64_t) const override { return !is_reading_; }
  // Only Keep knows the runs, so until then a count of files stands for them.
  Positions PositionsAfter(int64_t) const override { return {{owner_, absl::StrCat(done_)}}; }

  Result<Positions> Keep(const Positions& reached) override {
    const int64_t count = std::stoll(reached.at(owner_)) - kept_;
    std::string position;
    if (state_) {
      StateChanges changes;
      for (const FileEntry& file : std::span(unkept_).first(count))
        changes.Count(StateKey(0) + file.name, StateEntry::kTableBytes, StateEntry::kNever, 1,
                      file.size);
      StateStore state = *state_;
      ARROW_RETURN_NOT_OK(state.Write(changes.Sorted()));
      ARROW_ASSIGN_OR_RAISE(position, state.Keep());
      state_ = std::move(state);
    }
    unkept_.erase(unkept_.begin(), unkept_.begin() + count);
    kept_ += count;
    return Positions{{owner_, position}};
  }

  bool HasEnded() const override { return is_draining_ && waiting_.empty(); }
  int64_t Lag() const override { return std::ssize(waiting_); }
  Positions Own(const Positions& stored) const override {
    return stored.contains(owner_) ? Positions{{owner_, stored.at(owner_)}} : Positions();
  }
  void Acknowledge(const Positions&) override {}

 private:
  Status LoadNames(const std::string& position) {
    read_.clear();
    ARROW_RETURN_NOT_OK(state_->Load(position));
    StateReader reader = state_->Read();
    ARROW_RETURN_NOT_OK(reader.SeekRange(StateKey(0)));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const StateEntry* entry, reader.Next());
      if (entry == nullptr) return Status::OK();
      read_[entry->member()] = entry->tally;
    }
  }

  Status ForgetNames() {
    ARROW_RETURN_NOT_OK(LoadNames(needs_all_ ? replaced_ : ""));
    std::vector<FileEntry> files;
    ARROW_RETURN_NOT_OK(AddFiles("", files));
    for (const FileEntry& file : files) read_.erase(file.name);
    if (!read_.empty())
      return LostPosition(JoinPath(place_.path, read_.begin()->first), " is gone");
    return state_->Replace(replaced_);
  }

  Status AddFiles(const std::string& relative, std::vector<FileEntry>& all) const {
    ARROW_ASSIGN_OR_RAISE(auto entries, place_.storage->List(JoinPath(place_.path, relative)));
    for (FileEntry& entry : entries) {
      if (entry.name == ".hoodie")
        return Status::Invalid(JoinPath(place_.path, relative),
                               " is a Hudi table, which is followed as one");
      if (IsHiddenName(entry.name)) continue;
      entry.name = JoinPath(relative, entry.name);
      if (entry.is_directory) ARROW_RETURN_NOT_OK(AddFiles(entry.name, all));
      if (!entry.is_directory && entry.size > 0) all.push_back(std::move(entry));
    }
    return Status::OK();
  }

  // A file that is still being written is left until two looks have found it the same.
  Status Look() {
    std::vector<FileEntry> files;
    ARROW_RETURN_NOT_OK(AddFiles("", files));
    // AWS DMS's full load comes before its changes, whose names are times.
    std::ranges::sort(files, {}, [](const FileEntry& file) {
      const bool is_load = std::filesystem::path(file.name).filename().string().starts_with("LOAD");
      return std::tuple(absl::ToUnixSeconds(file.modified), !is_load, file.modified, file.name);
    });
    const bool are_whole = is_draining_ || place_.storage->kind() == Storage::kObjectStore;
    const auto before = std::exchange(growing_, {});
    for (const FileEntry& file : files) {
      if (const auto known = read_.find(file.name); known != read_.end()) {
        if (known->second == file.size) continue;
        context_.Notice(absl::StrCat(JoinPath(place_.path, file.name), " has changed since it was ",
                                     "read, and is not read again; give new rows a new file"));
        continue;
      }
      const auto seen = before.find(file.name);
      if (are_whole ||
          (seen != before.end() && seen->second == std::pair(file.size, file.modified))) {
        waiting_.push_back(file);
      } else {
        growing_[file.name] = {file.size, file.modified};
      }
    }
    next_look_ = context_.Now() + (growing_.empty() ? interval_ : absl::Seconds(1));
    return Status::OK();
  }

  // Hudi Streamer's checkpoint is the time of the last file that it has read.
  bool TakeOverFromStreamer(const Positions& stored) {
    const Properties keys(stored.begin(), stored.end());
    const absl::Time last = absl::FromUnixMillis(NumberOr(
        keys, "streamer.checkpoint.key.v2", NumberOr(keys, "deltastreamer.checkpoint.key", -1)));
    if (last < absl::UnixEpoch()) return false;
    const auto is_read = [&](absl::Time modified) {
      return modified < last + absl::Milliseconds(1);
    };
    for (const auto& [name, file] : growing_) {
      if (is_read(file.second)) NoteRead({name, file.first});
    }
    for (; !waiting_.empty() && is_read(waiting_.front().modified); waiting_.pop_front())
      NoteRead(waiting_.front());
    return true;
  }

  void NoteRead(const FileEntry& file) {
    read_[file.name] = file.size;
    unkept_.push_back(file);
    ++done_;
  }

  static Status WithRemedyForFile(const Status& status) {
    return status.IsInvalid()
               ? status.WithMessage(status.message(),
                                    "; mend the file or move it away, and start the job again")
               : status;
  }

  Status OpenNext() {
    arrow::FieldVector stored = traits_.schema->fields();
    std::erase_if(stored,
                  [&](const FieldPtr& column) { return metadata_.contains(column->name()); });
    files_.Clear();
    files_.Add(JoinPath(place_.path, waiting_.front().name), place_.path,
               place_.storage->kind() == Storage::kDisk ? nullptr : place_.storage);
    ARROW_RETURN_NOT_OK(WithRemedyForFile(files_.Survey(stored)));
    const arrow::Schema& own = *files_.schema(0);
    if (evolves_) {
      ARROW_ASSIGN_OR_RAISE(const SchemaPtr columns,
                            At(ToTableSchema(own, /*all_nullable=*/true), files_.name(0)));
      const SchemaPtr wider = arrow::schema(WidenColumns(stored, columns->fields()));
      if (!std::exchange(traits_.schema, wider)->Equals(*wider)) return Restart();
    } else if (std::ranges::count(MatchColumns(own.fields(), stored), -1) == own.num_fields()) {
      return WithRemedyForFile(
          Status::Invalid(files_.name(0), " has none of the columns ", ListNames(stored)));
    }
    is_reading_ = true;
    next_row_ = 0;
    return Status::OK();
  }

  Result<ArrayPtr> Metadata(const arrow::Field& column, int64_t rows) const {
    const std::filesystem::path path = files_.name(0);
    return RepeatText(
        (metadata_.at(column.name()) == "file.name" ? path.filename() : path).string(), rows);
  }

  const Location place_;
  const Properties metadata_;
  const absl::Duration interval_;
  const bool evolves_;
  Context& context_;
  InputFiles files_;
  const std::string owner_;
  std::optional<StateStore> state_;
  /// From Rewind: the position whose files are read again, and whether all must be there.
  std::string replaced_;
  bool needs_all_ = false;
  bool is_draining_ = false;

  /// The sizes of the files that have been read, by their paths within the folder.
  absl::flat_hash_map<std::string, int64_t> read_;
  /// The files after the first `kept_` of the `done_` since the start.
  std::vector<FileEntry> unkept_;
  int64_t done_ = 0;
  int64_t kept_ = 0;

  absl::Time next_look_;
  absl::flat_hash_map<std::string, std::pair<int64_t, absl::Time>> growing_;
  /// With `is_reading_`, the first is open, and `rows_` are of it.
  std::deque<FileEntry> waiting_;
  bool is_reading_ = false;
  BatchPtr rows_;
  int64_t first_row_ = 0;
  int64_t next_row_ = 0;
};

}  // namespace

Result<InputOptions> InputOptionsOf(const Properties& options) {
  using namespace option;
  static const std::map<std::string, FileFormat> formats = {{"csv", FileFormat::kCsv},
                                                            {"json", FileFormat::kJson},
                                                            {"parquet", FileFormat::kParquet},
                                                            {"orc", FileFormat::kOrc},
                                                            {"avro", FileFormat::kAvro}};
  InputOptions input{.encoding = GetOr(options, kFileEncoding)};
  if (const auto format = formats.find(GetOr(options, kFileFormat)); format != formats.end())
    input.format = format->second;
  for (const auto& [key, character] : {std::pair(kCsvDelimiter, &input.delimiter),
                                       {kCsvQuote, &input.quote},
                                       {kCsvEscape, &input.escape}}) {
    const std::string text =
        absl::StrReplaceAll(GetOr(options, key), {{"\\t", "\t"}, {"\\u0001", "\x01"}});
    if (text.size() > 1) return Status::Invalid(key, " must be one character");
    if (!text.empty() || (character == &input.quote && options.contains(key))) *character = text[0];
  }
  if (GetOr(options, kCsvNoQuote) == "true") input.quote = '\0';
  if (options.contains(kCsvHeader)) input.has_header = options.at(kCsvHeader) == "true";
  if (options.contains(kCsvNull)) input.null_text = options.at(kCsvNull);
  return input;
}

Result<std::unique_ptr<MessageSource>> MakeFolderSource(const SourceDefinition& folder,
                                                        InputFiles::Options reading, bool evolves,
                                                        const std::shared_ptr<Runtime>& runtime) {
  if (GetOr(folder.options, option::kFileFormat) == option::kHiveText)
    return Status::NotImplemented("Hive's text cannot be followed as a stream");
  ARROW_ASSIGN_OR_RAISE(InputOptions input, InputOptionsOf(folder.options));
  input.text_columns = reading.plan.input.text_columns;
  reading.plan.input = std::move(input);
  ARROW_ASSIGN_OR_RAISE(Location place, Locate(folder.location, runtime->context()));
  return std::make_unique<FolderSource>(folder, std::move(place), std::move(reading), evolves,
                                        runtime);
}

}  // namespace cowl
