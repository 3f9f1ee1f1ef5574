#include "cdc/cascades.h"

#include <list>

namespace cowl {
namespace {

class CascadeReplay {
 public:
  CascadeReplay(CapturedTables& tables, Database& database) {
    for (CapturedTable& table : std::views::values(tables)) {
      if (table.state() != TableState::kStreaming || table.pipeline() == nullptr) continue;
      if (table.cascades().rows_before.empty() && !table.pipeline()->has_retractions()) continue;
      Member& member = members_.emplace_back(Member{table});
      member.replay.rows_before = table.cascades().rows_before;
      member.replay.sort_key = std::bind_front(&Database::SortKey, &database);
    }
    // A table has all the keys of the tables above it, so those come first.
    members_.sort([](const Member& a, const Member& b) {
      return a.source().cascades.size() < b.source().cascades.size();
    });
  }

  Status Run(uint64_t boundary) {
    for (Member& member : members_) member.fault = member.table.pipeline()->WriteQueue();
    for (Member& member : members_) {
      if (member.fault.ok()) Connect(member);
    }
    // Each round takes a tree, or a ring of keys, one level further.
    constexpr int kMostRounds = 64;
    for (int round = 0; std::ranges::any_of(members_, &Member::is_due); ++round) {
      for (Member& member : members_) {
        if (round == kMostRounds) member.doubt = "its cascades go too deep to follow";
        if (std::exchange(member.is_due, false)) Replay(member);
      }
    }
    for (Member& member : members_) {
      const Status status = member.fault.ok() ? Deliver(member) : member.fault;
      ARROW_RETURN_NOT_OK(member.table.Fail(status, boundary));
    }
    return Status::OK();
  }

 private:
  struct Member {
    /// The changes that a parent's table passes on to one of the links.
    struct Feed {
      size_t link;
      const ParentChanges* logged;
      Member* parent;
      size_t referenced;
    };

    const SourceState& source() const { return table.stored().checkpoint.sources.begin()->second; }

    CapturedTable& table;
    RowReplay replay;
    std::vector<Feed> feeds;
    RowReplay::Outcome outcome;
    bool is_due = true;
    /// Why the outcome may lack changes.
    std::string doubt;
    Status fault;
  };

  // Empty unless the table has each of the source's columns as it is.
  static arrow::FieldVector CopiesOf(const Member& member, const std::vector<std::string>& names) {
    arrow::FieldVector copies;
    for (const std::string& name : names) {
      if (!copies.emplace_back(member.table.pipeline()->decoder().CopyOf(name))) return {};
    }
    return copies;
  }

  static bool AreAlike(const FieldPtr& one, const FieldPtr& other) {
    return one->type()->Equals(other->type()) ||
           (arrow::is_integer(one->type()->id()) && arrow::is_integer(other->type()->id()));
  }

  // The member that knows which rows of the key's parent those steps have reached, or null.
  Member* FindParent(const RowReplay::Link& link, const std::vector<int64_t>& steps) {
    const auto found = std::ranges::find_if(members_, [&](const Member& other) {
      const auto& sources = other.table.stored().checkpoint.sources;
      const auto has_step = [&](int64_t step) { return other.replay.rows_before.contains(step); };
      return other.fault.ok() && sources.contains(link.key->parent) && other.table.HasEveryRow() &&
             std::ranges::all_of(steps, has_step) &&
             std::ranges::equal(CopiesOf(other, link.key->referenced), link.columns, AreAlike);
    });
    return found == members_.end() ? nullptr : &*found;
  }

  void Connect(Member& member) {
    for (const auto& [index, fired] : member.table.cascades().fired) {
      const ForeignKey& key = member.source().cascades[index];
      const RowReplay::Link& link = member.replay.links.emplace_back(
          RowReplay::Link{&key, CopiesOf(member, key.columns), fired.logged});
      if (fired.indirect_steps.empty()) continue;
      Member* const parent = FindParent(link, fired.indirect_steps);
      if (parent == nullptr) {
        member.doubt = "a cascade has come through " + Dotted(key.parent) +
                       ", whose rows the lake does not have as they were";
        continue;
      }
      member.feeds.push_back({member.replay.links.size() - 1, &fired.logged, parent,
                              parent->replay.referenced.size()});
      parent->replay.referenced.push_back(CopiesOf(*parent, key.referenced));
    }
  }

  void Replay(Member& member) {
    if (!member.fault.ok()) return;
    member.outcome = {};
    const bool is_mixed =
        !member.replay.links.empty() && member.table.pipeline()->sink()->Pending().truncates;
    Result<RowReplay::Outcome> outcome =
        is_mixed ? Status::NotImplemented("it was truncated among cascades")
                 : member.replay.Run(*member.table.pipeline());
    const Status& status = outcome.status();
    if (status.ok()) {
      member.outcome = *std::move(outcome);
    } else if (status.IsCapacityError() || status.IsNotImplemented()) {
      member.doubt = status.message();
    } else {
      member.fault = status;
    }
    for (Member& child : members_) {
      for (const Member::Feed& feed : child.feeds) {
        if (feed.parent == &member) PassOn(feed, child);
      }
    }
  }

  static void PassOn(const Member::Feed& feed, Member& child) {
    const Member& parent = *feed.parent;
    const bool is_exact = parent.fault.ok() && parent.doubt.empty() && parent.table.doubt().empty();
    if (!is_exact && child.doubt.empty()) {
      child.doubt = "a cascade has come through " + parent.table.name() + ", which is in doubt";
      child.is_due = true;
    }
    if (parent.outcome.passed_on.empty() || !parent.doubt.empty()) return;
    RowReplay::Link& link = child.replay.links[feed.link];
    const auto fires = [&](const ParentChange& change) {
      const auto action = change.after.empty() ? link.key->on_delete : link.key->on_update;
      return action != ForeignKey::kNone && child.replay.rows_before.contains(change.step);
    };
    ParentChanges changes;
    auto passed = parent.outcome.passed_on[feed.referenced] | std::views::filter(fires);
    std::ranges::merge(*feed.logged, passed, std::back_inserter(changes), {}, &ParentChange::step,
                       &ParentChange::step);
    child.is_due |= changes != link.changes;
    link.changes = std::move(changes);
  }

  static Status Deliver(Member& member) {
    if (member.outcome.misses_rows) member.doubt = "it lacked a row that its source has deleted";
    if (!member.doubt.empty()) member.table.Doubt(member.doubt);
    RowPipeline& pipeline = *member.table.pipeline();
    ARROW_RETURN_NOT_OK(pipeline.DropRetractions());
    for (const auto& [operation, pieces] : {std::pair(Operation::kDelete, &member.outcome.deletes),
                                            {Operation::kUpsert, &member.outcome.upserts}}) {
      for (const Piece& piece : *pieces) {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
        ARROW_RETURN_NOT_OK(pipeline.Amend(operation, rows));
      }
    }
    member.table.EndCascades();
    return Status::OK();
  }

  std::list<Member> members_;
};

}  // namespace

Status ReplayUnlistedChanges(CapturedTables& tables, Database& database, uint64_t boundary) {
  return CascadeReplay(tables, database).Run(boundary);
}

}  // namespace cowl
