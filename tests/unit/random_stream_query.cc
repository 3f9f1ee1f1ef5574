#include "unit/random_stream_query.h"

#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/substitute.h>

namespace cowl::testing {
namespace {

using absl::Substitute;

class QueryMaker {
 public:
  using Query = RandomStreamQuery;
  explicit QueryMaker(std::mt19937& bits) : bits_(bits) {}

  Query Any(int depth) {
    if (depth == 0) return Below(3) == 0 ? Timed() : Table();
    const Query input = Any(Below(3) == 0 ? 0 : depth - 1);
    switch (Below(10)) {
      case 0:
        return {
            Substitute("SELECT $0 AS k, v, s FROM ($1) WHERE $2", Key(), input.sql, Condition()),
            input.only_grows};
      case 1:
      case 2:
        return Grouped(input);
      case 3:
      case 4:
        return Joined(input, Any(depth - 1));
      case 5:
        return Matched(input, Any(depth - 1));
      case 6:
        return Combined(input, Any(depth - 1));
      case 7:
        return Ranked(input);
      case 8:
        return Over(input);
      default:
        return Other(input);
    }
  }

 private:
  int Below(int count) { return static_cast<int>(bits_() % count); }
  std::string Pick(const std::vector<std::string>& choices) {
    return choices[bits_() % choices.size()];
  }
  std::string Key() { return Pick({"k", "k", "MOD(v, 3)", "COALESCE(k, 7)"}); }
  std::string Condition() { return Pick({"v > 2", "k <> 1", "s IS NOT NULL", "v < 8 OR s = 'x'"}); }

  Query Table() {
    const std::string name = Pick({"a", "a", "b", "e", "f"});
    if (Below(4) == 0) return {"SELECT id AS k, v, s FROM " + name, name > "b", "k"};
    return {"SELECT k, v, s FROM " + name, name > "b"};
  }

  std::string Number() {
    return Substitute(
        "CAST($0 AS INT)",
        Pick({"COUNT(*)", "COUNT(v)", "SUM(v)", "MIN(v)", "MAX(v)", "AVG(v)", "COUNT(DISTINCT v)",
              "SUM(DISTINCT v)", "MAX(v) - MIN(v) + COUNT(DISTINCT s)",
              "SUM(v) FILTER (WHERE s = 'x')", "COUNT(DISTINCT v) FILTER (WHERE v > 3)",
              "SUM(CAST(v AS DOUBLE) / 4) * 4", "SUM(CAST(v AS DECIMAL(9, 2)))",
              "quantile_disc(v, 0.5)", "bit_xor(v)"}));
  }
  std::string Text() {
    return Pick({"MIN(s)", "MAX(s)", "'g'", "CAST(COUNT(DISTINCT s) AS STRING)"});
  }

  Query Grouped(const Query& input) {
    const std::string values = Substitute("$0 AS v, $1 AS s", Number(), Text());
    const std::string having = Pick({"", "", " HAVING COUNT(*) > 1", " HAVING SUM(v) < 12"});
    switch (Below(6)) {
      case 0:
        return {Substitute("SELECT 0 AS k, $0 FROM ($1)$2", values, input.sql, having), false, "k"};
      case 1:
        return {Substitute("SELECT k, $0 AS v, s FROM ($1) GROUP BY $2", Number(), input.sql,
                           Pick({"k, s", "ROLLUP (k, s)", "GROUPING SETS ((k), (s))"}))};
      case 2:
        return {Substitute("SELECT k, $0 FROM ($1) GROUP BY k$2", values, input.sql, having)};
      default:
        return {Substitute(
                    "SELECT k, $0 FROM (SELECT COALESCE($1, 9) AS k, v, s FROM ($2)) GROUP BY k$3",
                    values, Key(), input.sql, having),
                false, "k"};
    }
  }

  Query Joined(const Query& left, const Query& right) {
    const std::string kind = Pick({"", "", "LEFT", "RIGHT", "FULL"});
    return {Substitute(
                "SELECT COALESCE(l.k, r.k) AS k, $0 AS v, $1 AS s FROM ($2) l $3 JOIN ($4) r ON $5",
                Pick({"l.v", "r.v", "l.v + r.v"}), Pick({"l.s", "r.s"}), left.sql, kind, right.sql,
                Pick({"l.k = r.k", "l.k = r.k AND l.v <= r.v", "l.k = r.v AND l.s = r.s",
                      "l.k IS NOT DISTINCT FROM r.k", "l.k = r.k AND r.v > 2", "l.v > r.v + 5"})),
            kind.empty() && left.only_grows && right.only_grows};
  }

  Query Matched(const Query& left, const Query& right) {
    const std::string test =
        Pick({"l.k IN (SELECT k FROM ($0))", "l.v NOT IN (SELECT v FROM ($0) WHERE k = 1)",
              "EXISTS (SELECT 1 FROM ($0) r WHERE r.k = l.k AND r.v > l.v)",
              "NOT EXISTS (SELECT 1 FROM ($0) r WHERE r.k = l.k)",
              "l.v >= (SELECT MAX(v) - 3 FROM ($0))",
              "l.v < (SELECT COUNT(*) FROM ($0) r WHERE r.k = l.k)",
              "l.s = 'x' OR l.k IN (SELECT v FROM ($0))"});
    std::string sql = Substitute("SELECT k, v, s FROM ($0) l WHERE ", left.sql);
    const size_t place = test.find("$0");
    return {absl::StrCat(sql, test.substr(0, place), right.sql, test.substr(place + 2)), false,
            left.key};
  }

  Query Combined(const Query& left, const Query& right) {
    const std::string how = Pick(
        {"UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT", "EXCEPT ALL", "INTERSECT ALL"});
    return {Substitute("SELECT * FROM ($0) $1 SELECT * FROM ($2)", left.sql, how, right.sql),
            how == "UNION ALL" && left.only_grows && right.only_grows};
  }

  Query Ranked(const Query& input) {
    const std::string rows = Substitute("SELECT COALESCE(k, 9) AS k, v, s FROM ($0)", input.sql);
    const std::string order = Pick({"v, s", "v DESC, s", "s DESC, v DESC"});
    const int most = 1 + Below(3);
    if (Below(3) == 0) {
      return {Substitute(
          "SELECT k, $0 AS v, s FROM (SELECT *, $1() OVER (PARTITION BY k ORDER BY v DESC) "
          "AS n FROM ($2)) WHERE n <= $3",
          Pick({"v", "CAST(n AS INT)"}), Pick({"RANK", "DENSE_RANK"}), rows, most)};
    }
    const bool shows_rank = Below(2) == 0;
    return {
        Substitute(
            "SELECT k, $0 AS v, s FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY $1) "
            "AS n FROM ($2)) WHERE n $3 $4",
            shows_rank ? "CAST(n AS INT)" : "v", order, rows, Pick({"<=", "<=", "="}), most),
        false,
        shows_rank  ? "k, v"
        : most == 1 ? "k"
                    : ""};
  }

  Query Over(const Query& input) {
    return {Substitute(
        "SELECT k, CAST($0 AS INT) AS v, s FROM ($1)",
        Pick({"SUM(v) OVER (PARTITION BY k)", "COUNT(*) OVER (PARTITION BY k ORDER BY v)",
              "RANK() OVER (PARTITION BY s ORDER BY v)",
              "LAG(v) OVER (PARTITION BY k, s ORDER BY v)"}),
        input.sql)};
  }

  Query Other(const Query& input) {
    switch (Below(5)) {
      case 0:
        return {Substitute("SELECT DISTINCT k, MOD(v, 2) AS v, s FROM ($0)", input.sql)};
      case 1:
        return {Substitute("SELECT l.k, l.v + d.v AS v, d.s FROM ($0) l $1 JOIN d ON l.k = d.k",
                           input.sql, Pick({"", "LEFT", "RIGHT"}))};
      case 2:
        return {Substitute("SELECT * FROM ($0) ORDER BY v DESC, k, s LIMIT 4", input.sql)};
      case 3:
        return {Substitute("SELECT k, n AS v, s FROM ($0) CROSS JOIN UNNEST(ARRAY[v, k]) AS u (n)",
                           input.sql),
                input.only_grows};
      default:
        return {Substitute("WITH w AS ($0) SELECT l.k, r.v, l.s FROM w l JOIN w r ON l.v = r.k",
                           input.sql),
                input.only_grows};
    }
  }

  Query Timed() {
    const std::string windows =
        Pick({"TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '4' SECOND)",
              "TUMBLE(TABLE e, DESCRIPTOR(ts), INTERVAL '4' SECOND, INTERVAL '1' SECOND)",
              "HOP(TABLE e, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '6' SECOND)",
              "CUMULATE(TABLE e, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '6' SECOND)"});
    const std::string place = "CAST(SECOND(window_end) AS INT)";
    switch (Below(6)) {
      case 0:
        return {
            Substitute(
                "SELECT $0 AS k, v, s FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY "
                "window_start, "
                "window_end ORDER BY v DESC, s) AS n FROM TABLE($1) WHERE @on_time(window_end) AND "
                "@closed(e, window_end)) WHERE n <= 2",
                place, windows),
            true};
      case 1:
        return {Substitute("SELECT k, $0 AS v, $1 AS s FROM TABLE(SESSION(TABLE f PARTITION BY k, "
                           "DESCRIPTOR(ts), "
                           "INTERVAL '3' SECOND)) WHERE @closed(f, window_end) GROUP BY k, "
                           "window_start, window_end",
                           Number(), Text()),
                true};
      case 2:
        return {
            Substitute(
                "SELECT l.k, l.v + r.v AS v, r.s FROM f l JOIN f r ON l.k = r.k AND r.ts BETWEEN "
                "l.ts - INTERVAL '$0' SECOND AND l.ts + INTERVAL '$1' SECOND",
                Below(4), Below(4)),
            true};
      case 3:
        // An OVER whose value nothing reads is left out, and so holds no row back.
        return {Substitute("SELECT * FROM (SELECT k, CAST($0 OVER (PARTITION BY k ORDER BY ts $1 "
                           "PRECEDING AND CURRENT ROW) AS INT) "
                           "AS v, s FROM f WHERE @closed(f, ts + INTERVAL '0.001' SECOND)) WHERE "
                           "COALESCE(v, 0) >= 0",
                           Pick({"SUM(v)", "COUNT(*)", "MAX(v)", "COUNT(DISTINCT s)"}),
                           Pick({"ROWS BETWEEN 2", "RANGE BETWEEN INTERVAL '3' SECOND",
                                 "RANGE BETWEEN UNBOUNDED"})),
                true};
      default:
        return {
            Substitute(
                "SELECT $0 AS k, $1 AS v, $2 AS s FROM TABLE($3) WHERE @on_time(window_end) AND "
                "@closed(e, window_end) GROUP BY window_start, window_end$4",
                place, Number(), Text(), windows, Pick({"", ", k"})),
            true};
    }
  }

  std::mt19937& bits_;
};

}  // namespace

RandomStreamQuery RandomStreamQuery::Make(std::mt19937& bits) {
  return QueryMaker(bits).Any(static_cast<int>(bits() % 4));
}

}  // namespace cowl::testing
