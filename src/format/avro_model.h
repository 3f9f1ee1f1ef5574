#pragma once

#include <set>
#include <vector>

#include "format/json.h"

// For writing the schemas of Hudi's own Avro records.
namespace cowl::model {

// Without the property, Java reads the value as a Utf8 and fails to cast it.
inline Json Text() { return {{"type", "string"}, {"avro.java.string", "String"}}; }
inline Json ArrayOf(const Json& items) { return {{"type", "array"}, {"items", items}}; }
inline Json MapOf(const Json& values) {
  return {{"type", "map"}, {"values", values}, {"avro.java.string", "String"}};
}
inline Json Texts() { return ArrayOf(Text()); }

inline Json Required(const char* name, const Json& type) {
  return {{"name", name}, {"type", type}};
}
inline Json Optional(const char* name, const Json& type) {
  return {{"name", name}, {"type", Json::array({"null", type})}, {"default", nullptr}};
}
inline Json Defaulted(const char* name, const char* type, const Json& value) {
  return {{"name", name}, {"type", Json::array({type, "null"})}, {"default", value}};
}
inline Json VersionField() { return Defaulted("version", "int", 1); }

inline Json RecordOf(const char* name, const std::vector<Json>& fields) {
  return {{"type", "record"},
          {"name", name},
          {"namespace", "org.apache.hudi.avro.model"},
          {"fields", fields}};
}

// Avro defines a record once in a schema, and after that gives its name.
inline void NameRepeats(Json& type, std::set<std::string>& defined) {
  if (Member(type, "type") == "record" && !defined.insert(TextOf(type["name"])).second) {
    type = TextOf(type["namespace"]) + "." + TextOf(type["name"]);
  }
  if (!type.is_structured()) return;
  for (Json& part : type) NameRepeats(part, defined);
}

inline std::string SchemaText(Json record) {
  std::set<std::string> defined;
  NameRepeats(record, defined);
  return ToText(record);
}

}  // namespace cowl::model
